"""OpenCode: one SQLite database of all sessions, or the JSON that `opencode export` writes of one.

The database also has tables of credentials. SQLite is told to refuse every table but the three that are read here.

A fork copies its parent's messages with their tokens and times, under new ids, and does not name that parent. So a
reply that ended before its session began is a copy.
"""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

import msgspec

from cachewatch.apis.call import CHARS_PER_TOKEN
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.reply import Reply, Usage
from cachewatch.text import name
from cachewatch.transcripts.format import NO_USAGE, UNKNOWN, UNREADABLE, EarlierScan, Entry, Format, Head, Transcript
from cachewatch.transcripts.rows import NO_DOCUMENT, document, mended, time_of
from cachewatch.transcripts.thread import Thread, encoded

CLIENT = "opencode"
TABLES = ("session", "message", "part")

_SQLITE = b"SQLite format 3\0"
_EXPORT = re.compile(rb'"(?:info|messages)"\s*:\s*[\[{]')
_SESSION_ID = re.compile(rb'"(?:id|sessionID)"\s*:\s*"ses_')
_OPENING_BYTES = 100
_SESSIONS = (
    "SELECT id, parent_id, directory, time_created,"
    " id IN (SELECT session_id FROM message WHERE time_updated >= ?) FROM session ORDER BY time_created, id"
)
_LAST_MESSAGES = "SELECT id FROM message WHERE session_id = ? ORDER BY time_created DESC, id DESC LIMIT ?"
PROBED_MESSAGES = 4
"""A session may end in a question, or in a reply that failed."""
_PROVIDERS = {
    "anthropic": ("anthropic", "api.anthropic.com"),
    "openai": ("openai-responses", "api.openai.com"),
    "google": ("gemini", "generativelanguage.googleapis.com"),
    "openrouter": ("openai-chat", "openrouter.ai"),
    "deepseek": ("openai-chat", "api.deepseek.com"),
    "xai": ("openai-chat", "api.x.ai"),
    "opencode": ("openai-chat", "opencode.ai"),
}
"""(API, host). Of any other provider, only the model's name selects prices and rules."""
_MODES = {
    ("anthropic", "fast"): {"speed": "fast"},
    ("openai", "fast"): {"service_tier": "priority"},
    ("openai", "flex"): {"service_tier": "flex"},
    ("openai", "ultrafast"): {"service_tier": "ultrafast"},
}
"""By provider and ending. OpenCode lists `gpt-5.4-fast` as a model, and asks for `gpt-5.4` in that tier."""

_CLEARED = b"[Old tool result content cleared]"
"""What is sent for a result that was pruned. The database keeps the output."""

_Message = tuple[Object, list[Object]]


def _read(path: Path, earlier: EarlierScan | None) -> Transcript:
    transcript = Transcript()
    with path.open("rb") as file:
        is_database = file.read(len(_SQLITE)) == _SQLITE
    if is_database:
        _read_database(path, earlier, transcript)
    elif export := as_object(document(path)):
        info, listed = as_object(export.get("info")), map(as_object, as_list(export.get("messages")))
        messages = [(as_object(each.get("info")), list(map(as_object, as_list(each.get("parts"))))) for each in listed]
        thread = _thread(info.get("id"), info.get("parentID"), info.get("directory"))
        _follow(thread, time_of(dig(info, "time", "created")), messages, transcript)
    else:
        raise OSError(0, NO_DOCUMENT)
    return transcript


def _read_database(path: Path, earlier: EarlierScan | None, transcript: Transcript) -> None:
    until_ms = int(earlier.until * 1000) if earlier else 0
    try:
        with closing(connect(path)) as db:
            for session, parent, folder, began, has_changed in db.execute(_SESSIONS, (until_ms,)).fetchall():
                if earlier and not has_changed and _was_counted(db, session, earlier):
                    continue
                messages = _messages(db, session, transcript)
                _follow(_thread(session, parent, folder), time_of(began), messages, transcript)
    except sqlite3.Error as error:
        raise OSError(0, f"it is no database of OpenCode that this version can read ({error})") from None


def _was_counted(db: sqlite3.Connection, session: str, earlier: EarlierScan) -> bool:
    """An old session may be new to the file, after an import or a restore."""
    messages = db.execute(_LAST_MESSAGES, (session, PROBED_MESSAGES)).fetchall()
    return any(earlier.has_counted(_key(message, step=0)) for (message,) in messages)


def _key(message: object, step: int) -> str:
    return f"{message} {step}"


def connect(path: Path) -> sqlite3.Connection:
    # Without a log nobody is writing, and then even a reader would leave two files beside it.
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    db = sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
    db.text_factory = lambda data: data.decode(errors="replace")
    db.set_authorizer(_authorize)
    return db


def _authorize(action: int, table: str | None, *_: str | None) -> int:
    is_allowed = action == sqlite3.SQLITE_SELECT or (action == sqlite3.SQLITE_READ and table in TABLES)
    return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY


def _messages(db: sqlite3.Connection, session: str, transcript: Transcript) -> Iterator[_Message]:
    parts: defaultdict[str, list[Object]] = defaultdict(list)
    for message, data in db.execute("SELECT message_id, data FROM part WHERE session_id = ? ORDER BY id", (session,)):
        parts[message].append(_parsed(data, transcript))
    query = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
    for message, data in db.execute(query, (session,)):
        yield _parsed(data, transcript) | {"id": message}, parts[message]


def _parsed(data: str | bytes, transcript: Transcript) -> Object:
    try:
        try:
            return as_object(msgspec.json.decode(data))
        except msgspec.DecodeError:
            return as_object(json.loads(mended(data.encode() if isinstance(data, str) else data)))
    except (ValueError, TypeError, RecursionError):
        transcript.skipped[UNREADABLE] += 1
        return {}


def _thread(session: object, parent: object, folder: object) -> Thread:
    return Thread(CLIENT, as_text(parent or session), as_text(session), as_text(parent), as_text(folder))


def _follow(thread: Thread, began: float | None, messages: Iterable[_Message], transcript: Transcript) -> None:
    trigger = None
    prunings: list[tuple[float, str]] = []
    for info, parts in messages:
        if info.get("role") not in ("user", "assistant"):
            transcript.skipped[UNKNOWN] += 1
        elif info["role"] == "user":
            _add_parts(thread, parts, is_reply=False)
            for part in parts:
                if part.get("type") == "compaction":
                    trigger = "auto" if part.get("auto") else "manual"
        elif _is_copy(info, began):
            transcript.skipped["copied by a fork, and not counted again"] += 1
            thread.send()
        elif info.get("summary") is True:
            # The request for a summary has a prompt of its own.
            alone = Thread(CLIENT, thread.session, as_text(info.get("id")), thread.id, thread.folder)
            _reply(alone, info, parts, transcript)
            if not info.get("error"):
                thread.compacted(trigger)
                thread.add_text("injected", sum(len(as_text(part.get("text"))) for part in parts))
        else:
            _prune(thread, prunings, time_of(dig(info, "time", "created")) or 0)
            _reply(thread, info, parts, transcript)
            prunings += _prunings_of(parts)


def _prunings_of(parts: list[Object]) -> Iterator[tuple[float, str]]:
    """When each result was cleared, with the id of its call."""
    for part in parts:
        if time := time_of(dig(part, "state", "time", "compacted")):
            yield time, as_text(part.get("callID"))


def _prune(thread: Thread, prunings: list[tuple[float, str]], now: float) -> None:
    for time, call_id in prunings:
        if time <= now:
            thread.shorten_result(call_id, _CLEARED)
    prunings[:] = [(time, call_id) for time, call_id in prunings if time > now]


def _is_copy(info: Object, session_began: float | None) -> bool:
    ended = time_of(dig(info, "time", "completed") or dig(info, "time", "created"))
    return ended is not None and session_began is not None and ended < session_began


def _reply(thread: Thread, info: Object, parts: list[Object], transcript: Transcript) -> None:
    provider = as_text(info.get("providerID"))
    api, host = _PROVIDERS.get(provider) or ("openai-chat", name(provider))
    model, mode = _model_and_mode(provider, name(info.get("modelID")))
    thread.time, ended = time_of(dig(info, "time", "created")), time_of(dig(info, "time", "completed"))
    for number, (tokens, step) in enumerate(_steps(info, parts)):
        usage = _usage(tokens)
        if usage.input_total:
            called = tuple(name(part.get("tool")) for part in step if part.get("type") == "tool")
            reply = Reply(usage, model, called=called, price_context=mode)
            key, settings = _key(info.get("id"), number), {"variant": info.get("variant"), **mode}
            call = thread.call(thread.send(), api, host, reply, ended, key=key, settings=settings)
            transcript.entries.append(Entry(len(transcript.entries) + 1, call))
        else:
            transcript.skipped[NO_USAGE] += 1
        _add_parts(thread, step, is_reply=True, reasoning_tokens=usage.reasoning)


def _model_and_mode(provider: str, listed: str) -> tuple[str, dict[str, str]]:
    model, _, ending = listed.rpartition("-")
    mode = _MODES.get((provider, ending))
    return (model, mode) if mode else (listed, {})


def _steps(info: Object, parts: list[Object]) -> Iterator[tuple[object, list[Object]]]:
    """(tokens, parts) of each call. The message repeats the tokens of its last one."""
    ends = [index for index, part in enumerate(parts) if part.get("type") == "step-finish"]
    if len(ends) < 2:
        yield info.get("tokens"), parts
        return
    for start, end in zip([0, *ends], ends, strict=False):
        yield parts[end].get("tokens"), parts[start:end]


def _add_parts(thread: Thread, parts: list[Object], is_reply: bool, reasoning_tokens: int = 0) -> None:
    tools = [part for part in parts if part.get("type") == "tool"]
    for part in parts:
        kind, text = part.get("type"), as_text(part.get("text"))
        if kind == "reasoning":
            # Of encrypted reasoning there is a summary at most, but the usage has its size.
            thread.add_text("thinking", max(len(text), reasoning_tokens * CHARS_PER_TOKEN))
            reasoning_tokens = 0
        elif kind == "text" and is_reply:
            thread.add_text("assistant", len(text))
        elif kind == "text":
            thread.add_text("injected" if part.get("synthetic") else "user", len(text))
        elif kind == "file" and as_text(part.get("mime")).startswith("image/"):
            thread.add_image()
    for tool in tools:
        thread.add_call(tool.get("tool"), as_text(tool.get("callID")), encoded(dig(tool, "state", "input")))
    for tool in tools:
        output = dig(tool, "state", "output") or dig(tool, "state", "error")
        thread.add_result(as_text(tool.get("callID")), encoded(output))


def _usage(tokens: object) -> Usage:
    read, write = count(tokens, "cache", "read"), count(tokens, "cache", "write")
    whole, output, reasoning = (
        count(tokens, "input") + read + write,
        count(tokens, "output"),
        count(tokens, "reasoning"),
    )
    # Earlier versions have the reasoning within the output, and only the total tells.
    if count(tokens, "total") != whole + output:
        output += reasoning
    return Usage(whole, read, write, output, reports_cache=True, reasoning=reasoning)


def _usual_files(home: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    folder = Path(environment.get("XDG_DATA_HOME") or home / ".local/share") / "opencode"
    yield from folder.glob("opencode*.db")
    if (moved := environment.get("OPENCODE_DB")) and (folder / moved).is_file():
        yield folder / moved


def _recognises(head: Head) -> bool:
    if not head.data.startswith(_SQLITE):
        return bool(_EXPORT.search(head.data, 0, _OPENING_BYTES) and _SESSION_ID.search(head.data))
    try:
        with closing(connect(head.path)) as db:
            db.execute("SELECT part.session_id FROM session, message, part LIMIT 0")
    except sqlite3.Error:
        return False
    return True


FORMAT = Format(
    client=CLIENT,
    title="OpenCode",
    unrecorded="its calls for titles, interrupted ones, and those that /undo has deleted",
    usual_files=_usual_files,
    recognises=_recognises,
    read=_read,
)
