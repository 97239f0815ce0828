"""Serves the pages and the API from the history. It shares a process with the relay, so the work is in a thread."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from aiohttp import web

from cachewatch.collector import collecting_seldom
from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.database import HistoryError, history_of
from cachewatch.history.kept import KeptHistory
from cachewatch.history.reader import Selection
from cachewatch.records import Audit
from cachewatch.source.finder import SourceFinder
from cachewatch.summary import as_json
from cachewatch.summary.excerpts import Excerpts
from cachewatch.text import printable
from cachewatch.web import api, pages, templating
from cachewatch.web.access import Access
from cachewatch.web.visit import NotFound, Visit

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    # A page can hold prompt text, which must not reach the browser's disk cache.
    "Cache-Control": "no-store",
}
STATIC_TYPES = {"style.css": "text/css", "live.js": "text/javascript", "icon.svg": "image/svg+xml"}
REFUSED = "refused"
"""The parameter that stands in the address for a wrong token."""

View = Callable[[Visit], Any]


class Site:
    def __init__(self, config: Config, finder: SourceFinder | None = None) -> None:
        self.proxy_url = f"http://{config.listen}"
        """Shown in the empty state. Set it once the real port is known."""
        self._config = config
        self._history = KeptHistory(history_of(config))
        self._access = Access(config)
        self._excerpts = Excerpts(finder)
        # One thread: more would only take turns with the relay for the interpreter.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="web")

    @property
    def generated_token(self) -> str | None:
        return self._access.generated_token

    def observe(self, audit: Audit) -> None:
        if self._config.excerpts:
            self._excerpts.observe(audit)

    def attach(self, app: web.Application) -> None:
        """Guards its own routes only, so that others on the same application stay open."""
        routes: dict[str, View] = {**pages.ROUTES, **api.ROUTES}
        for path, view in routes.items():
            app.router.add_get(path, partial(self._handle, view))
        for name in STATIC_TYPES:
            app.router.add_get(f"/static/{name}", partial(self._static, name))
        app.router.add_get(api.ROOT.rstrip("/"), partial(self._handle, api.index))
        app.router.add_get(api.ROOT + "{id:.+}", partial(self._handle, api.unknown))
        app.on_startup.append(self._start)
        app.on_cleanup.append(self._stop)

    async def _start(self, _app: web.Application) -> None:
        self._thread.submit(self._warm_up)

    def _warm_up(self) -> None:
        """Does what only the first page would have to. If it fails, that page will say why."""
        templating.compile_all()
        if self._config.history.enabled:
            with collecting_seldom(), self._history.read() as reader:
                reader.tally(Selection(), with_outputs=False)
                reader.tally(Selection())

    async def _stop(self, _app: web.Application) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        threading.Thread(target=self._close_when_idle, daemon=True).start()

    def _close_when_idle(self) -> None:
        self._thread.shutdown()
        self._history.close()

    async def _static(self, name: str, _request: web.Request) -> web.Response:
        return web.Response(text=templating.static(name), content_type=STATIC_TYPES[name], headers=HEADERS)

    async def _handle(self, view: View, request: web.Request) -> web.Response:
        if not self._access.knows_host(request):
            message = "This Host is not allowed. Use localhost or an IP address, or add the name to admin_hosts."
            return web.Response(status=403, text=message + "\n", headers=HEADERS)
        if not _is_api(request) and "token" in request.query:
            return self._take_token(request)
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._answer, view, request)

    def _take_token(self, request: web.Request) -> web.Response:
        """Moves the token out of the address bar. A wrong one goes too: it may be a real one with a slip in it."""
        is_right = self._access.is_token(request.query["token"])
        location = request.rel_url.without_query_params("token", REFUSED)
        if not is_right and not self._access.admits(request):
            location = location.extend_query({REFUSED: "1"})
        response = web.Response(status=303, headers=HEADERS | {"Location": str(location)})
        if is_right:
            self._access.remember(request, response)
        return response

    def _answer(self, view: View, request: web.Request) -> web.Response:
        if not self._access.admits(request):
            message = "Give the admin token: the one in admin_token, or the one that cachewatch printed at start."
            response = _problem(request, 401, "A token is needed", message)
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if not self._config.history.enabled:
            message = "The pages and the API read the history. Set history.enabled to true to use them."
            return _problem(request, 503, "History is switched off", message)
        try:
            with collecting_seldom(), self._history.read() as reader:
                visit = Visit(
                    reader=reader,
                    config=self._config,
                    excerpts=self._excerpts,
                    proxy_url=self.proxy_url,
                    now=time.time(),
                    path=request.rel_url.raw_path,
                    id=printable(request.match_info.get("id", "")),
                    parameters=list(request.query.items()),
                )
                return _response(request, 200, view(visit))
        except HistoryError as error:
            return _problem(request, 503, "The history cannot be read", f"{error}. Traffic is not affected.")
        except NotFound as error:
            return _problem(request, 404, "Not found", str(error))
        except UserError as error:
            return _problem(request, 400, "Bad request", str(error))


def _is_api(request: web.Request) -> bool:
    return f"{request.path}/".startswith(api.ROOT)


def _problem(request: web.Request, status: int, title: str, message: str) -> web.Response:
    if _is_api(request):
        return _response(request, status, {"error": title, "message": printable(message)})
    kept = [(name, value) for name, value in request.query.items() if name != REFUSED]
    values = {"title": title, "message": message, "status": status, "kept": kept}
    return _response(request, status, templating.render("problem.html", is_refused=REFUSED in request.query, **values))


def _response(request: web.Request, status: int, content: Any) -> web.Response:
    if _is_api(request):
        return web.Response(
            status=status, body=as_json.encode(content), content_type="application/json", headers=HEADERS
        )
    return web.Response(status=status, text=content, content_type="text/html", headers=HEADERS)
