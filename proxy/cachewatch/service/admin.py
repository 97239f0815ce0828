"""The admin listener's application: /metrics and /healthz, which are open, and the site, which guards itself."""

import asyncio

from aiohttp import web

from cachewatch.outputs.metrics import Metrics
from cachewatch.web.site import Site


def admin_app(metrics: Metrics, site: Site) -> web.Application:
    async def scrape(_: web.Request) -> web.Response:
        body, content_type = await asyncio.to_thread(metrics.render)
        return web.Response(body=body, headers={"Content-Type": content_type})

    async def health(_: web.Request) -> web.Response:
        # Says nothing of the worker: restarting the container for its sake would cut streams that are fine.
        return web.Response(text="ok\n")

    app = web.Application()
    app.router.add_get("/metrics", scrape)
    app.router.add_get("/healthz", health)
    site.attach(app)
    return app
