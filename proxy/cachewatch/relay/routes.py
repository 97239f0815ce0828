"""Which upstream a request goes to, and under which app label. The configuration alone names hosts."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from cachewatch import text
from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.exchange import DEFAULT_APP
from cachewatch.relay.proxies import proxy_for

SINGLE_ROUTE = "upstream"
"""The name of the only route under --upstream."""

_APP_PREFIX = re.compile(r"/app/([^/?]+)")
_FIRST_SEGMENT = re.compile(r"/([^/?]*)")


class Route(NamedTuple):
    name: str
    base_url: str
    origin: str
    """Scheme, host and port. A base URL's path may hold an account id, so messages show only this."""
    proxy: URL | None


class Target(NamedTuple):
    route: Route
    url: str
    """Spelled as the client spelled it, credentials included."""
    app: str
    tags: dict[str, str]
    """Of the configuration."""


class Router:
    def __init__(self, config: Config) -> None:
        self._tags = config.tags
        self._single = config.upstream is not None
        bases = {SINGLE_ROUTE: config.upstream} if config.upstream else config.routes
        self.routes = {name: _route(name, base) for name, base in bases.items()}

    def resolve(self, raw_path: str, app_header: str | None) -> Target | None:
        """`raw_path` starts with a slash and includes the query. None if it names no route."""
        app = DEFAULT_APP
        if prefix := _APP_PREFIX.match(raw_path):
            app, raw_path = unquote(prefix[1]), raw_path[prefix.end() :]
        if self._single:
            route = self.routes[SINGLE_ROUTE]
        elif (segment := _FIRST_SEGMENT.match(raw_path)) and segment[1] in self.routes:
            route, raw_path = self.routes[segment[1]], raw_path[segment.end() :]
        else:
            return None
        return Target(route, route.base_url + raw_path, text.name(app_header or app), self._tags)


def _route(name: str, base_url: str) -> Route:
    try:
        url = URL(base_url)
    except ValueError:
        raise UserError(f"the URL of route {name} has no valid host name") from None
    return Route(name, str(url).rstrip("/"), str(url.origin()), proxy_for(url))
