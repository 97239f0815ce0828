"""Codex: JSON Lines, a file for each thread.

Current versions write a `token_usage_record` for each call. Older ones only repeat a running total, and there a call is
what moves it. A fork of those versions opens with its parent's rows, which are told by their turn's id.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.reply import Reply, Usage
from cachewatch.text import name
from cachewatch.transcripts.codex_segments import FOLDERS, Kept, is_later_segment, kept_by
from cachewatch.transcripts.format import NO_USAGE, UNKNOWN, Entry, Format, Head, Transcript
from cachewatch.transcripts.rows import rows, time_of
from cachewatch.transcripts.thread import Sent, Thread, is_injected

CLIENT = "codex"
_API, _HOST = "openai-responses", "api.openai.com"
_BOOKKEEPING = frozenset({"world_state", "inter_agent_communication_metadata"})


class _Payload(msgspec.Struct, gc=False):
    type: Any = None
    id: Any = None
    session_id: Any = None
    forked_from_id: Any = None
    parent_thread_id: Any = None
    history_base: Any = None
    source: Any = None
    cwd: Any = None
    turn_id: Any = None
    model: Any = None
    effort: Any = None
    role: Any = None
    content: Any = None
    name: Any = None
    call_id: Any = None
    arguments: Raw = Raw()
    input: Raw = Raw()
    output: Raw = Raw()
    encrypted_content: Raw = Raw()
    info: Any = None
    thread_settings: Any = None
    num_turns: Any = None
    usage: Any = None
    response_id: Any = None
    compaction_response_id: Any = None


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    timestamp: str | float | None = None
    payload: _Payload | None = None


_ROW = msgspec.json.Decoder(_Row)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._transcript = Transcript()
        self._thread = Thread(CLIENT, path.stem, path.stem)
        self._has_meta = self._is_inherited = False
        self._recorded: Usage | None = None
        """By the latest `token_usage_record`."""
        self._sizes_before_turns: list[int] = []
        self._size = 0
        """Of the latest prompt that is still in the history."""
        self._origin = self._model = self._tier = ""
        self._effort: object = None
        self._total: Object = {}
        self._sent: Sent | None = None
        self._called: list[str] = []
        self._line = 0
        self._time: float | None = None

    def read(self) -> Transcript:
        readers: dict[str, Callable[[_Payload], None]] = {
            "session_meta": self._meta,
            "turn_context": self._turn,
            "response_item": self._item,
            "event_msg": self._event,
            "token_usage_record": self._record,
            "compacted": self._compacted,
        }
        for number, _, row in rows(self._path, _ROW, self._transcript):
            self._line, self._time = number, time_of(row.timestamp)
            if row.payload is None:
                self._transcript.skipped["in an early layout that has no usage"] += 1
            elif row.type in readers:
                readers[row.type](row.payload)
            elif row.type not in _BOOKKEEPING:
                self._transcript.skipped[UNKNOWN] += 1
        return self._transcript

    def _meta(self, meta: _Payload) -> None:
        if self._has_meta:
            return  # That of a parent.
        self._has_meta = True
        thread, forked_from = self._thread, as_text(meta.forked_from_id)
        spawned_by = as_text(meta.parent_thread_id or dig(meta.source, "subagent", "thread_spawn", "parent_thread_id"))
        thread.id = as_text(meta.id) or thread.id
        thread.session = as_text(meta.session_id) or spawned_by or thread.id
        thread.parent, thread.folder = spawned_by or forked_from, as_text(meta.cwd)
        thread.forks = bool(forked_from) and not spawned_by
        self._is_inherited, self._origin = bool(forked_from), forked_from or thread.id
        if is_later_segment(self._path):
            kept = kept_by(self._path, meta.history_base) if meta.history_base else None
            self._rewind(kept.tokens if kept else 0)
        elif thread.forks and meta.history_base:
            self._fork_at(kept_by(self._path, meta.history_base))

    def _fork_at(self, kept: Kept | None) -> None:
        """Most forks start at their parent's end, so that stands where the place is not found."""
        if kept and kept.tokens:
            self._thread.parent = kept.thread
            self._rewind(kept.tokens)

    def _rewind(self, kept_tokens: int) -> None:
        self._size = kept_tokens
        self._thread.rewound(kept_tokens)

    def _turn(self, context: _Payload) -> None:
        self._model, self._effort = name(context.model) or self._model, context.effort
        self._begin_turn(context)

    def _begin_turn(self, turn: _Payload) -> None:
        """Ids sort by time, so a turn with a smaller one than the thread's own is its parent's."""
        turn_id = as_text(turn.turn_id)
        if self._is_inherited and (not turn_id or turn_id >= self._thread.id):
            self._is_inherited = False
        if self._sent:
            self._thread.take_back(self._sent)
            self._sent, self._called = None, []

    def _item(self, item: _Payload) -> None:
        thread, kind = self._thread, as_text(item.type)
        is_output = item.role == "assistant" or kind == "reasoning" or kind.endswith("_call")
        if is_output and self._sent is None:
            self._sent = thread.send()
        thread.time = self._time or thread.time
        if kind.endswith("_call"):
            self._called.append(name(item.name or kind))
            thread.add_call(item.name or kind, as_text(item.call_id), item.arguments or item.input)
        elif kind.endswith("_output"):
            thread.add_result(as_text(item.call_id), item.output)
        elif kind == "reasoning":
            thread.add_text("thinking", len(item.encrypted_content))
        else:
            self._message(item)

    def _message(self, message: _Payload) -> None:
        texts = (as_text(dig(part, "text")) for part in as_list(message.content))
        if message.role == "user" and not all(map(is_injected, texts)):
            self._sizes_before_turns.append(self._size)
        for part in as_list(message.content):
            text = as_text(dig(part, "text"))
            if dig(part, "type") == "input_image":
                self._thread.add_image()
            elif message.role == "assistant":
                self._thread.add_text("assistant", len(text))
            elif message.role == "user":
                self._thread.add_prompt(text)
            else:
                self._thread.add_text("injected", len(text))

    def _event(self, event: _Payload) -> None:
        if event.type == "task_started":
            self._begin_turn(event)
        elif event.type == "thread_rolled_back":
            self._roll_back(count(event.num_turns))
        elif event.type == "thread_settings_applied":
            self._tier = name(dig(event.thread_settings, "service_tier"))
        elif event.type == "token_count":
            self._count(event)

    def _roll_back(self, turns: int) -> None:
        if turns:
            sizes = self._sizes_before_turns
            self._rewind(sizes[-turns] if turns <= len(sizes) else 0)
            del sizes[-turns:]

    def _count(self, event: _Payload) -> None:
        total = as_object(dig(event.info, "total_token_usage"))
        if not total or total == self._total:
            return
        self._total = total
        # A reply may still lack its record: an older version has resumed the thread, or the row is damaged.
        if self._recorded and (self._sent is None or self._recorded == _usage(dig(event.info, "last_token_usage"))):
            return
        if self._is_inherited:
            self._sent, self._called = None, []
            self._size = count(event.info, "last_token_usage", "input_tokens")
            self._thread.forks = True
        else:
            # Where turns have no ids, a fork's copy of a call still has the same key as its original.
            key = f"{self._origin} {count(total, 'input_tokens')} {count(total, 'output_tokens')}"
            self._add_entry(dig(event.info, "last_token_usage"), self._model, "", key)

    def _record(self, record: _Payload) -> None:
        self._recorded = _usage(record.usage)
        key = f"{self._thread.id} {self._line}"
        self._add_entry(record.usage, name(record.model) or self._model, as_text(record.response_id), key)

    def _add_entry(self, counts: object, model: str, reply_id: str, key: str) -> None:
        usage = _usage(counts)
        if not usage.input_total:
            # After a compaction, a count with no input only states the new size.
            if dig(counts, "input_tokens") != 0:
                self._transcript.skipped[NO_USAGE] += 1
            return
        reply = Reply(usage, model, reply_id, called=tuple(self._called), price_context={"service_tier": self._tier})
        thread = self._thread
        settings = {"reasoning.effort": self._effort, "service_tier": self._tier or None}
        call = thread.call(self._sent or thread.send(), _API, _HOST, reply, self._time, key=key, settings=settings)
        self._transcript.entries.append(Entry(self._line, call))
        self._size = usage.input_total
        self._sent, self._called = None, []

    def _compacted(self, compaction: _Payload) -> None:
        entries = self._transcript.entries
        if not entries:
            return  # A subagent's copy of its parent's history.
        call = entries[-1].call
        if self._model and call.reply.id and call.reply.id == compaction.compaction_response_id:
            # A switch of model compacts first. That call goes to the old model, but is recorded under the new.
            call = replace(call, model=self._model, reply=replace(call.reply, model=self._model))
            entries[-1] = entries[-1]._replace(call=call)
        self._sent, self._called = None, []
        self._size, self._sizes_before_turns = 0, []
        self._thread.compacted()
        self._thread.time = self._time


def _usage(counts: object) -> Usage:
    return Usage(
        count(counts, "input_tokens"),
        count(counts, "cached_input_tokens"),
        count(counts, "cache_write_input_tokens"),
        count(counts, "output_tokens"),
        reports_cache="cached_input_tokens" in as_object(counts),
        reasoning=count(counts, "reasoning_output_tokens"),
    )


def _usual_files(home: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    root = Path(environment.get("CODEX_HOME") or home / ".codex")
    for folder in FOLDERS:
        yield from (root / folder).rglob("rollout-*.jsonl*")


def _recognises(head: Head) -> bool:
    kinds = ("session_meta", "response_item", "turn_context", "event_msg")
    return any((row.get("type") in kinds and "payload" in row) or row == {"record_type": "state"} for row in head.rows)


FORMAT = Format(
    client=CLIENT,
    title="Codex",
    unrecorded="its warm-ups, titles and interrupted calls, and in older versions the call that compacts",
    usual_files=_usual_files,
    recognises=_recognises,
    read=lambda path, _: _Reader(path).read(),
)
