"""The only replies that the relay writes itself, in a shape that every provider's SDK can read."""

from collections.abc import Iterable

import aiohttp
from aiohttp import web

from cachewatch.relay.routes import Route

# The text of these exceptions can quote a URL with a key in it, so each gets fixed words. First match wins.
_REASONS: tuple[tuple[type[Exception], str], ...] = (
    (aiohttp.ClientConnectorCertificateError, "its TLS certificate is not trusted (see relay.ca_bundle)"),
    (aiohttp.ClientSSLError, "the TLS handshake failed"),
    (aiohttp.ClientProxyConnectionError, "the forward proxy cannot be reached"),
    (aiohttp.ClientHttpProxyError, "the forward proxy refused the tunnel"),
    (aiohttp.ClientConnectorDNSError, "its name does not resolve"),
    (aiohttp.ClientConnectorError, "no connection could be made"),
    (aiohttp.ConnectionTimeoutError, "no connection within relay.connect_timeout_s"),
    (aiohttp.SocketTimeoutError, "it sent nothing within relay.read_timeout_s"),
    (aiohttp.WSServerHandshakeError, "its WebSocket handshake is not valid"),
    (aiohttp.ClientResponseError, "its reply is not valid HTTP"),
)
_DROPPED = "it dropped the connection"
NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


def is_drop(error: Exception) -> bool:
    return reason_for(error) == _DROPPED


def reason_for(error: Exception) -> str:
    return next((words for kind, words in _REASONS if isinstance(error, kind)), _DROPPED)


def upstream_failed(route: Route, error: Exception) -> web.Response:
    message = f"no reply from {route.origin} (route {route.name}): {reason_for(error)}"
    if isinstance(error, aiohttp.SocketTimeoutError):
        return _error(504, "timeout_error", "DEADLINE_EXCEEDED", message)
    return _error(502, "api_error", "UNAVAILABLE", message)


def unknown_route(names: Iterable[str]) -> web.Response:
    routes = ", ".join(f"/{name}" for name in names)
    return _error(404, "not_found_error", "NOT_FOUND", f"unknown route; start the path with one of {routes}")


def bad_request(message: str) -> web.Response:
    return _error(400, "invalid_request_error", "INVALID_ARGUMENT", message)


def _error(status: int, kind: str, google_status: str, message: str) -> web.Response:
    """Anthropic and OpenAI read `error.type`, Google `error.code` and `error.status`, AWS the outer `message`."""
    message = f"cachewatch: {message}"
    error = {"type": kind, "message": message, "code": status, "status": google_status}
    return web.json_response({"type": "error", "error": error, "message": message}, status=status)
