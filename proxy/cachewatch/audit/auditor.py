"""The way into an audit, and the one place where a failed audit is contained. `stages` does the work.

Whatever goes wrong, the caller gets an Audit. It says why, and still has the spend if the reply tells it.
"""

import dataclasses
from contextlib import suppress

from msgspec.structs import replace

from cachewatch.apis.call import Call
from cachewatch.audit.background import BackgroundCalls
from cachewatch.audit.calls import address_of_call, audit_about, id_of_key
from cachewatch.audit.ids import Ids
from cachewatch.audit.omissions import billed_omissions
from cachewatch.audit.reading import FailedCall, NotARound, StillRunning
from cachewatch.audit.reply_only import with_reply, with_usage
from cachewatch.audit.stages import BACKGROUND_SHARE, Pauses, Stages
from cachewatch.config import Config
from cachewatch.errors import OverLimit, Unparsed, locate
from cachewatch.exchange import Exchange
from cachewatch.records import Audit
from cachewatch.sketches.store import SketchStore
from cachewatch.vocabulary import Result


class Auditor:
    """Feed it exchanges in the order in which they ended. Without a store, it writes nothing to disk."""

    def __init__(
        self, config: Config | None = None, store: SketchStore | None = None, pauses: Pauses | None = None
    ) -> None:
        self._config = config = config or Config()
        self._stages = Stages(config, store or SketchStore(config), pauses)
        self._ids = Ids()
        background_bytes = int(config.limits.memory_bytes * BACKGROUND_SHARE)
        self._background = BackgroundCalls(background_bytes, config.limits.body_bytes)

    @property
    def memory_bytes(self) -> int:
        return self._stages.memory_bytes + self._background.size_bytes

    @property
    def conversations(self) -> int:
        """That are remembered, in memory or in the store."""
        return self._stages.conversations

    @property
    def has_unsaved(self) -> bool:
        """A fleet's store takes them once it is back, or once another replica has let go of them."""
        return self._stages.has_unsaved

    def save(self) -> None:
        """Hands the store all that it lacks, so that another process can carry on from here."""
        self._stages.save()

    def audit(self, exchange: Exchange) -> Audit:
        """Never raises: `result` and `reason` say what kept an exchange from being audited."""
        call = self._ended_by(exchange)
        if call is None:
            return self._contained(exchange)
        if call.request_body:
            audit = self._contained(call)
        else:
            audit = self.count(call, "skipped", "the request of a call in the background was not kept")
        return replace(audit, background="fetched")

    def _contained(self, exchange: Exchange) -> Audit:
        audit = replace(Audit.about(exchange), id=self._ids.of(exchange))
        try:
            try:
                audit = self._stages.audit_exchange(exchange, audit)
            except FailedCall as failure:
                audit = self._stages.place_failed(exchange, replace(audit, error=failure.error))
                raise
            except StillRunning as running:
                self._background.hold(exchange, running.reply_id)
                audit = replace(audit, background="started")
                raise
            finally:
                self._make_room()
        except NotARound as error:
            return replace(audit, result="ignored", reason=str(error))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A tokenizer panic is no Exception.
            audit = _not_audited(audit, error)
        else:
            return audit if self._config.excerpts else audit.without_text()
        return self._with_usage(audit, exchange)

    def audit_call(self, call: Call) -> Audit:
        """The same for a call that did not pass through the relay. Never raises."""
        for predecessor in call.predecessors:
            self.recall(predecessor)
        audit = audit_about(call, self._config.history.store_user)
        try:
            try:
                audit = replace(audit, omitted=billed_omissions(call, self._stages.rulebook, self._config))
                audit = self._stages.audit_call(call, audit)
            finally:
                self._make_room()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            audit = _not_audited(audit, error)
        else:
            return audit if self._config.excerpts else audit.without_text()
        with suppress(Exception):
            reply = dataclasses.replace(call.reply, model=call.reply.model or call.model)
            return with_reply(audit, address_of_call(call), reply, self._stages.rulebook, self._config)
        return audit

    def recall(self, call: Call) -> None:
        """Remembers a call that counts elsewhere, so that the next one can be judged against it. Never raises."""
        audit = audit_about(call, store_user=False)
        # Should this fail, the next call starts a conversation.
        with suppress(Exception):
            # Its own id may already name a conversation.
            self._stages.recall(call, replace(audit, id=id_of_key((audit.id, call.source, bool(call.request)))))
        self._make_room()

    def count(self, exchange: Exchange, result: Result, reason: str) -> Audit:
        """For an exchange whose request was not kept. Never raises."""
        audit = replace(Audit.about(exchange), id=self._ids.of(exchange), result=result, reason=reason)
        return self._with_usage(audit, exchange)

    def _ended_by(self, exchange: Exchange) -> Exchange | None:
        try:
            return self._background.ended_by(exchange)
        except Exception:  # A fetch that cannot be read ends nothing, and the next one may.
            return None

    def _with_usage(self, audit: Audit, exchange: Exchange) -> Audit:
        try:
            return with_usage(audit, exchange, self._stages.rulebook, self._config)
        except FailedCall as failure:
            return replace(audit, error=failure.error)
        except StillRunning as running:
            self._background.hold(replace(exchange, request_body=b""), running.reply_id)
            return replace(audit, result="ignored", reason=str(running), background="started")
        except Exception:  # The audit already says that something is wrong, and the reply may be what is.
            return audit

    def _make_room(self) -> None:
        self._stages.make_room(self._background.size_bytes)


def _not_audited(audit: Audit, error: BaseException) -> Audit:
    if isinstance(error, OverLimit):
        return replace(audit, result="skipped", reason=str(error))
    if isinstance(error, Unparsed):
        return replace(audit, result="unparsed", reason=str(error))
    return replace(audit, result="failed", reason=locate(error))
