"""The running proxy: puts relay, worker and outputs together, and takes them apart in the right order."""

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

import structlog
from aiohttp import web

from cachewatch.config import Config
from cachewatch.outputs.log import AuditLog, log_finding
from cachewatch.outputs.log_setup import FLUSH_TIMEOUT_S, logging_to
from cachewatch.outputs.metrics import Metrics
from cachewatch.outputs.webhook import Webhook
from cachewatch.postgres.link import RETRY_INTERVAL_S
from cachewatch.records import Audit, FindingNews
from cachewatch.relay.call import Observer
from cachewatch.relay.listener import listen
from cachewatch.relay.routes import Route
from cachewatch.relay.server import Relay
from cachewatch.service.admin import admin_app
from cachewatch.service.fanout import Fanout
from cachewatch.service.setup import Setup, set_up
from cachewatch.service.supervisor import Outlets, Supervisor
from cachewatch.source.finder import SourceFinder
from cachewatch.web.site import Site

if TYPE_CHECKING:
    from cachewatch.service.ingest import Ingest
    from cachewatch.service.receiver import Receiver

log = structlog.get_logger()


class Service:
    """Relays and audits inside an `async with` block. Leaving it lets open requests finish and the queue drain.

    A cancellation while it waits for either cuts the wait short.
    """

    url: str
    admin_url: str
    ingest_url: str | None = None
    generated_token: str | None
    """The token that the web page asks for, if it needs one and the configuration has none."""

    def __init__(
        self,
        config: Config,
        on_audit: Callable[[Audit], None] | None = None,
        *,
        log_file: Path | None = None,
        finder: SourceFinder | None = None,
        on_finding: Callable[[FindingNews], None] | None = None,
    ) -> None:
        self._config, self._on_audit, self._log_file, self._on_finding = config, on_audit, log_file, on_finding
        self._finder = finder
        self._receiver: Receiver | None = None
        self._ingest: Ingest | None = None

    @property
    def routes(self) -> list[Route]:
        return self._relay.routes

    @property
    def worker_pid(self) -> int | None:
        """None while the worker loads."""
        return self._supervisor.worker_pid

    @property
    def problems(self) -> list[str]:
        """The first problem with each of the history, the sketches and the recording."""
        return list(self._supervisor.problems.values())

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as parts:
            await self._start(parts)
            self._parts = parts.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._parts:
            # Telemetry comes first, since open requests may take longer than a service manager waits.
            if self._receiver and self._ingest:
                await self._receiver.close()
                await self._ingest.flush()
            try:
                await asyncio.wait_for(self._relay.finish_requests(), self._config.relay.shutdown_grace_s)
            except TimeoutError:
                log.warning("requests_cut", requests=self._relay.in_flight, reason="relay.shutdown_grace_s is over")
                await self._relay.cut_requests()
            await self._supervisor.drain()

    async def drain(self) -> None:
        """Returns once every request that has ended is audited, published, logged and in the history."""
        if self._ingest:
            await self._ingest.flush()
        await self._supervisor.drain()
        await asyncio.to_thread(self._log_writer.flush, FLUSH_TIMEOUT_S)

    async def _start(self, parts: AsyncExitStack) -> None:
        config = self._config
        self._log_writer = parts.enter_context(logging_to(self._log_file, config.log_format))
        metrics, webhook, site = Metrics(config), Webhook(config), Site(config, self._finder)
        parts.push_async_callback(webhook.close)
        self.generated_token = site.generated_token

        results, outputs, findings = Fanout[Audit](), Fanout[Audit](), Fanout[FindingNews]()
        results.add("metrics", metrics.count_result)
        results.add("log", AuditLog().observe)
        outputs.add("metrics", metrics.add_figures)
        outputs.add("webhook", webhook.observe)
        outputs.add("site", site.observe)
        if self._on_audit:
            outputs.add("on_audit", self._on_audit)
        findings.add("metrics", metrics.observe_finding)
        findings.add("log", log_finding)
        findings.add("webhook", webhook.observe_finding)
        if self._on_finding:
            findings.add("on_finding", self._on_finding)

        setup = await asyncio.to_thread(set_up, config)
        self._supervisor = Supervisor(setup, metrics, Outlets(results.publish, outputs.publish, findings.publish))
        parts.push_async_callback(self._supervisor.close)

        admin = web.AppRunner(admin_app(metrics, site), access_log=None, shutdown_timeout=0.5)
        parts.push_async_callback(admin.cleanup)
        observer = Observer(self._supervisor.submit, metrics.count_request, self._supervisor.queued_bytes)
        self._relay = Relay(config, observer, setup.key.derived("credentials"))
        parts.push_async_callback(self._relay.close)
        metrics.in_flight.set_function(lambda: self._relay.in_flight)

        self.url = site.proxy_url = await self._relay.start()
        self.admin_url = await listen(admin, config.admin_listen, "--admin-listen")
        if config.ingest_listen:
            await self._start_ingest(parts, config.ingest_listen, metrics)
        await self._supervisor.start()
        if setup.awaits_key:
            parts.callback(asyncio.create_task(self._join_fleet(setup)).cancel)

    async def _join_fleet(self, setup: Setup) -> None:
        while setup.awaits_key:
            await asyncio.sleep(RETRY_INTERVAL_S)
            setup = await asyncio.to_thread(set_up, self._config)
        self._relay.use_salt(setup.key.derived("credentials"))
        self._supervisor.join_fleet(setup)
        log.info("fleet_joined", history=str(setup.sketch_home))

    async def _start_ingest(self, parts: AsyncExitStack, address: str, metrics: Metrics) -> None:
        # Without telemetry, the service need not load protobuf.
        from cachewatch.service.ingest import Ingest
        from cachewatch.service.receiver import Receiver

        self._ingest = Ingest(self._config, self._supervisor, metrics.registry)
        self._receiver = Receiver(address, self._config, self._ingest, metrics.registry)
        parts.push_async_callback(self._ingest.close)
        parts.push_async_callback(self._receiver.close)
        await self._ingest.start()
        self.ingest_url = await self._receiver.start()
