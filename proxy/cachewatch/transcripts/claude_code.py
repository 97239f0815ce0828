"""Claude Code: JSON Lines, a file for each session and for each subagent.

A reply takes a row for each of its blocks, and each row repeats the usage. So rows are gathered by the reply's id.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from cachewatch.apis.anthropic_usage import input_total, read_usage
from cachewatch.apis.jsonish import Object, as_object, as_text, count, dig
from cachewatch.apis.prompt import Hint
from cachewatch.apis.reply import Reply
from cachewatch.records import ProviderDiagnosis
from cachewatch.text import name
from cachewatch.transcripts.claude_branches import Branches
from cachewatch.transcripts.claude_requests import Requests
from cachewatch.transcripts.format import NO_USAGE, UNKNOWN, UNREADABLE, Entry, Format, Head, Transcript
from cachewatch.transcripts.rows import rows, time_of
from cachewatch.transcripts.thread import Sent, Thread

CLIENT = "claude-code"
_API, _HOST = "anthropic", "api.anthropic.com"
_NO_MODEL = "<synthetic>"
_TOOLS_LOADED = Hint("tools_changed", "added", "Tools were loaded or removed just before.")
_BOOKKEEPING = frozenset(
    {
        *("agent-color", "agent-name", "agent-setting", "ai-title", "api-request-route", "atis-latch", "cost-state"),
        *("custom-title", "file-history-snapshot", "last-prompt", "mode", "permission-mode", "pr-link", "progress"),
        *("queue-operation", "summary", "tag", "tools-used", "worktree-state", "fork-context-ref"),
    }
)
"""Rows that add nothing to a prompt. Usage in them repeats that of a reply."""


class _Block(msgspec.Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: Raw = Raw()
    signature: Raw = Raw()
    id: str = ""
    name: str = ""
    input: Raw = Raw()
    tool_use_id: str = ""
    content: Raw = Raw()


class _Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[_Block] | str | None = None
    usage: Object | None = None
    stop_reason: str | None = None
    diagnostics: Any = None


class _Attachment(msgspec.Struct, rename="camel", gc=False):
    type: str = ""
    added_names: Any = None
    removed_names: Any = None
    sent: Any = None
    came: Any = None


class _Row(msgspec.Struct, rename="camel", gc=False):
    type: str
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    timestamp: str | float | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    cwd: str | None = None
    version: str | None = None
    message: _Message | None = None
    attachment: _Attachment | None = None
    rendered: Raw = Raw()
    compact_metadata: Any = None
    effort: Any = None
    request_ref: str | None = None
    request_session_id: str | None = None
    forked_from: Any = None


_ROW = msgspec.json.Decoder(_Row)


@dataclass(slots=True)
class _Reply:
    line: int
    thread: Thread
    sent: Sent
    first: _Row
    usage: Object
    ended: float | None = None
    is_whole: bool = False
    called: list[str] = field(default_factory=list)
    ran_server_tools: bool = False
    diagnostics: Any = None


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._transcript = Transcript()
        self._requests = Requests()
        self._threads: dict[str, Thread] = {}
        self._thread_of_row: dict[str, str] = {}
        self._replies: dict[str, _Reply] = {}
        self._branches = Branches()
        self._side_model = ""
        self._side_time: float | None = None

    def read(self) -> Transcript:
        readers: dict[str, Callable[[int, bytes, _Row], None]] = {
            "assistant": self._assistant,
            "user": self._user,
            "attachment": self._attachment,
            "system": self._system,
            "api-request": lambda _, line, row: self._requests.add_request(line, time_of(row.timestamp)),
            "api-request-shape": lambda _, line, _row: self._requests.add_shape(line),
            "api-request-blob": lambda _, line, _row: self._requests.add_blob(line),
        }
        skipped = self._transcript.skipped
        for number, line, row in rows(self._path, _ROW, self._transcript):
            if row.uuid in self._thread_of_row:
                continue
            if row.uuid:
                self._thread_of_row[row.uuid] = self._agent_of(row)
                self._branches.add_row(
                    row.uuid, row.parent_uuid, is_prompt=row.type == "user" and not row.is_compact_summary
                )
            if reader := readers.get(row.type):
                try:
                    reader(number, line, row)
                except (ValueError, RecursionError):
                    skipped[UNREADABLE] += 1
            elif row.type not in _BOOKKEEPING:
                skipped[UNKNOWN] += 1
        latest = {reply.thread.id: reply for reply in self._replies.values()}
        for reply_id, reply in self._replies.items():
            self._add_entry(reply_id, reply, reply.is_whole or latest[reply.thread.id] is not reply)
        self._transcript.entries.sort(key=lambda entry: entry.line)
        return self._transcript

    def _agent_of(self, row: _Row) -> str:
        """Empty for the main one. Version 1 has its subagents in the same file, each a chain of rows of its own."""
        if row.agent_id or not row.is_sidechain:
            return row.agent_id or ""
        return self._thread_of_row.get(row.parent_uuid or "") or row.uuid or ""

    def _thread(self, row: _Row) -> Thread:
        agent = self._thread_of_row.get(row.uuid or "") or row.agent_id or ""
        thread = self._threads.get(agent)
        if thread is None:
            thread = self._threads[agent] = Thread(CLIENT, "", "")
        thread.session = row.session_id or thread.session or self._path.stem
        thread.id = agent or thread.session
        thread.parent = thread.session if agent else thread.parent
        thread.folder = thread.folder or row.cwd or ""
        thread.runs_version(row.version or "")
        return thread

    def _user(self, _number: int, line: bytes, row: _Row) -> None:
        thread = self._thread(row)
        _advance(thread, row)
        self._requests.add_message("", line)
        content = row.message.content if row.message else None
        for block in [_Block("text", content)] if isinstance(content, str) else content or ():
            if block.type == "tool_result":
                thread.add_result(block.tool_use_id, block.content)
            elif block.type != "text":
                thread.add_image()
            elif row.is_meta or row.is_compact_summary:
                thread.add_text("injected", len(block.text))
            else:
                thread.add_prompt(block.text)

    def _assistant(self, number: int, line: bytes, row: _Row) -> None:
        message = row.message
        if message is None or not message.id:
            raise ValueError("a reply has no id")
        self._requests.add_message(message.id, line)
        if message.model == _NO_MODEL:
            return
        thread = self._thread(row)
        kept_tokens = self._branches.add_reply(thread.id, row.uuid or "", message.id, input_total(message.usage or {}))
        if kept_tokens is not None:
            thread.rewound(kept_tokens)
        origin = row.request_session_id or as_text(dig(row.forked_from, "sessionId"))
        if origin and origin != row.session_id:
            # A fork copies its parent's replies, which were billed there.
            thread.send()
            thread.parent, thread.forks = thread.parent or origin, True
        elif message.id not in self._replies:
            self._replies[message.id] = _Reply(number, thread, thread.send(), row, message.usage or {})
        _advance(thread, row)
        blocks = message.content if isinstance(message.content, list) else []
        _add_output(thread, blocks)
        if reply := self._replies.get(message.id):
            _extend(reply, message, blocks, thread.time)

    def _system(self, _number: int, _line: bytes, row: _Row) -> None:
        if row.subtype == "compact_boundary":
            thread = self._thread(row)
            _advance(thread, row)
            thread.compacted(dig(row.compact_metadata, "trigger"))
            self._branches.start_over(thread.id)
        elif row.subtype == "api_error":
            _advance(self._thread(row), row)  # The request is sent again after this.

    def _attachment(self, number: int, _line: bytes, row: _Row) -> None:
        thread, attachment = self._thread(row), row.attachment or _Attachment()
        thread.add_text("injected", len(row.rendered))
        if attachment.type == "deferred_tools_delta" and (attachment.added_names or attachment.removed_names):
            thread.hint(_TOOLS_LOADED)
        elif attachment.type == "model_call" and attachment.sent:
            self._side_model, self._side_time = name(dig(attachment.sent, "model")), time_of(row.timestamp)
        elif attachment.type == "model_call":
            self._side_call(number, row, thread, as_object(attachment.came))

    def _side_call(self, number: int, row: _Row, thread: Thread, came: Object) -> None:
        """Such as the request for a summary. It is no round of the conversation, and its prompt is not recorded."""
        usage = read_usage(as_object(came.get("usage")), False, [])
        if usage.input_total:
            key = as_text(came.get("requestId")) or row.uuid or f"{thread.session} {number}"
            alone = Thread(CLIENT, thread.session, key, thread.session, thread.folder, time=self._side_time)
            call = alone.call(
                alone.send(), _API, _HOST, Reply(usage, self._side_model), time_of(row.timestamp), key=key
            )
            self._transcript.entries.append(Entry(number, call))

    def _add_entry(self, reply_id: str, gathered: _Reply, is_whole: bool) -> None:
        reply, row, sent = _as_reply(reply_id, gathered), gathered.first, gathered.sent
        if reply.usage is None or not reply.usage.input_total:
            self._transcript.skipped[NO_USAGE] += 1
            return
        request = self._requests.by_id.get(row.request_ref or "")
        speed = "fast" if reply.price_context.get("speed") == "fast" else None
        more: dict[str, Any] = {"settings": {"output_config.effort": row.effort, "speed": speed}}
        if request:
            # As on the wire, where only a subagent has a thread and the text tells a fork's parent.
            agent = "" if sent.identity.thread == sent.identity.session else sent.identity.thread
            sent = replace(sent, time=request.time, identity=replace(sent.identity, thread=agent, parent=""))
            more |= {"model": name(request.model) or reply.model, "headers": request.headers}
        elif row.request_ref:
            self._transcript.skipped["with a request that could not be rebuilt, judged by its usage"] += 1
        call = gathered.thread.call(sent, _API, _HOST, reply, gathered.ended, **more)
        self._transcript.entries.append(Entry(gathered.line, call, request.rebuild if request else None, is_whole))


def _advance(thread: Thread, row: _Row) -> None:
    """A prompt that was queued has the time at which it was typed."""
    time = time_of(row.timestamp)
    if time is not None and (thread.time is None or time > thread.time):
        thread.time = time


def _add_output(thread: Thread, blocks: list[_Block]) -> None:
    for block in blocks:
        if block.type == "tool_use":
            thread.add_call(block.name, block.id, block.input)
        elif block.type == "thinking":
            thread.add_text("thinking", max(len(block.thinking), len(block.signature)))
        else:
            thread.add_text("assistant", len(block.text) + len(block.content))


def _extend(reply: _Reply, message: _Message, blocks: list[_Block], time: float | None) -> None:
    """Up to version 2.1.96, an earlier row has the output as it stood then."""
    if message.usage and count(message.usage, "output_tokens") >= count(reply.usage, "output_tokens"):
        reply.usage = message.usage
    reply.ended = time
    reply.is_whole |= message.stop_reason is not None
    reply.diagnostics = message.diagnostics or reply.diagnostics
    for block in blocks:
        if block.type.endswith("tool_use"):
            reply.called.append(name(block.name))
            reply.ran_server_tools |= block.type != "tool_use"


def _as_reply(reply_id: str, gathered: _Reply) -> Reply:
    usage, diagnosis = gathered.usage, None
    if gathered.diagnostics and (kind := name(dig(gathered.diagnostics, "cache_miss_reason", "type"))):
        missed_tokens = count(gathered.diagnostics, "cache_miss_reason", "cache_missed_input_tokens")
        diagnosis = ProviderDiagnosis(kind, missed_tokens or None)
    return Reply(
        read_usage(usage, gathered.ran_server_tools, []),
        name(gathered.first.message.model if gathered.first.message else ""),
        reply_id,
        called=tuple(gathered.called),
        price_context={key: as_text(usage.get(key)) for key in ("speed", "inference_geo", "service_tier")},
        diagnosis=diagnosis,
    )


def _usual_files(home: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    moved = environment.get("CLAUDE_CONFIG_DIR")
    for folder in [Path(moved)] if moved else [home / ".claude", home / ".config/claude"]:
        found = (folder / "projects").rglob("*.jsonl*")
        yield from (path for path in found if path.name.endswith((".jsonl", ".jsonl.record")))


def _recognises(head: Head) -> bool:
    marks = ("parentUuid", "leafUuid", "isSnapshotUpdate")
    for row in head.rows:
        kind = as_text(row.get("type"))
        if kind and (any(mark in row for mark in marks) or ("sessionId" in row and kind in _ALL_KINDS)):
            return True
    return False


_ALL_KINDS = _BOOKKEEPING | {"user", "assistant"}


def _project_folder(path: Path) -> str:
    """A subagent's file lies in SESSION/subagents below it."""
    folder, is_subagent, _ = path.as_posix().partition("/subagents/")
    return (folder if is_subagent else path.as_posix()).rpartition("/")[0]


FORMAT = Format(
    client=CLIENT,
    title="Claude Code",
    unrecorded="its calls for titles, /btw and other chores, and in some versions the call that compacts",
    usual_files=_usual_files,
    recognises=_recognises,
    read=lambda path, _: _Reader(path).read(),
    family=_project_folder,
)
