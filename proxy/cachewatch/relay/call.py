"""What the HTTP and WebSocket halves of the relay share: one routed request, and whom to tell about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import structlog
from aiohttp import web

from cachewatch.exchange import Outcome
from cachewatch.relay import refusals
from cachewatch.relay.capture import Allowance, Capture, Secrecy, Tap
from cachewatch.relay.routes import Target

Ending = Outcome | Literal["unreachable", "unknown_route"]

log = structlog.get_logger()


class Observer(NamedTuple):
    """Called on the event loop, so none may block or raise."""

    captured: Callable[[Capture], None]
    request_ended: Callable[[str, Ending], None]
    """Takes the name of the route."""
    queued_bytes: Callable[[], int] = lambda: 0
    """What the captures that wait for their audit take."""


@dataclass(slots=True)
class RelayedCall:
    request: web.Request
    target: Target
    observer: Observer
    allowance: Allowance
    secrecy: Secrecy
    ending: Ending = "client_abort"
    """A client that leaves cancels the handler wherever it waits, so this stands until something else is known."""

    def new_tap(self, method: str) -> Tap:
        return Tap(self.target, method, self.request.headers, self.allowance, self.secrecy)

    def upstream_failed(self, error: Exception) -> None:
        self.ending = "unreachable" if isinstance(error, refusals.NEVER_CONNECTED) else "upstream_abort"
        route = self.target.route
        log.warning("upstream_failed", route=route.name, upstream=route.origin, reason=refusals.reason_for(error))

    def hang_up(self) -> None:
        """Sends what was written and closes, with no end marker: what arrived cut must not look whole."""
        if self.request.transport:
            self.request.transport.close()
