"""Who may see the pages and the API: the Host check, and the token off loopback."""

import hashlib
import hmac
import ipaddress
import secrets

from aiohttp import web

from cachewatch.config import Config, split_address

COOKIE_MAX_AGE_S = 30 * 86400


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_name(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).strip("[]").lower().removesuffix(".")


def _digest(token: str) -> str:
    """What the cookie holds: safe in a header whatever the token's characters, and useless as a bearer token."""
    return hashlib.sha256(b"cachewatch:" + token.encode(errors="surrogatepass")).hexdigest()


class Access:
    def __init__(self, config: Config) -> None:
        host, _ = split_address(config.admin_listen)
        address = _address(host)
        loopback = address.is_loopback if address else host.lower() == "localhost"
        configured = config.admin_token and config.admin_token.get_secret_value()
        self.generated_token = None if configured or loopback else secrets.token_urlsafe(24)
        token = configured or self.generated_token
        self._secret = _digest(token) if token else None
        self._hosts = {"localhost", host.lower(), *map(_host_name, config.admin_hosts)}

    def knows_host(self, request: web.Request) -> bool:
        """DNS rebinding needs a name, so any IP address is safe."""
        name = _host_name(request.headers.get("Host", ""))
        return name in self._hosts or _address(name) is not None

    def admits(self, request: web.Request) -> bool:
        if self._secret is None:
            return True
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(bearer.strip()):
            return True
        cookie = request.cookies.get(self._cookie_name(request), "")
        return cookie.isascii() and hmac.compare_digest(cookie, self._secret)

    def is_token(self, offered: str) -> bool:
        return self._secret is not None and hmac.compare_digest(_digest(offered), self._secret)

    def remember(self, request: web.Request, response: web.StreamResponse) -> None:
        response.set_cookie(
            self._cookie_name(request), self._secret or "", max_age=COOKIE_MAX_AGE_S, httponly=True, samesite="Lax"
        )

    @staticmethod
    def _cookie_name(request: web.Request) -> str:
        """Browsers share cookies between ports, and two proxies on one host have different tokens."""
        port = request.headers.get("Host", "").rpartition(":")[2]
        return "cachewatch" + (f"-{port}" if port.isascii() and port.isdecimal() else "")
