"""Gemini CLI: a file for each session and subagent. Older ones are one JSON object, and newer ones JSON Lines.

A message is written again as its tool calls arrive, and patches rewrite the history. A call that was rewound or
compacted away was still billed, so every id that was ever seen counts, once.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.prompt import Hint
from cachewatch.apis.reply import Reply, Usage
from cachewatch.text import name
from cachewatch.transcripts.format import NO_USAGE, UNKNOWN, UNREADABLE, Entry, Format, Head, Transcript
from cachewatch.transcripts.rows import NO_DOCUMENT, document, opened, rows, time_of
from cachewatch.transcripts.thread import Thread, encoded

CLIENT = "gemini-cli"
_API, _HOST = "gemini", "generativelanguage.googleapis.com"
_OPENING_REWRITTEN = Hint(
    "history_changed", "", "The session was resumed, and its first message rewritten: the date, the files or GEMINI.md."
)
_OPENING_DROPPED = Hint("history_changed", "", "The first message was dropped: the date, the files and GEMINI.md.")
_SIGNATURES_DROPPED = Hint(
    "history_changed", "", "The session was resumed. Gemini CLI then sends the earlier turns without their signatures."
)
_NOTICES = ("info", "warning", "error")
"""Messages for the user's eyes, which no prompt holds."""
_HEADER = re.compile(rb'(?<!\\)"projectHash"\s*:')
_OBJECT = msgspec.json.Decoder(Object)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._transcript = Transcript()
        self._thread = Thread(CLIENT, "", "", folder=_project(path))
        self._messages: dict[str, tuple[int, Object]] = {}
        self._events: dict[int, list[Object]] = {}
        """Patches and rewinds, by the number of messages before them."""
        self._resumes: set[int] = set()
        """The number of messages before each."""
        self._answered: set[str] = set()
        self._size = 0
        """Of the latest prompt that is still in the history."""
        self._sizes_before: dict[str, int] = {}
        """The same as it was before each message."""
        self._latest_reply = ""

    def read(self) -> Transcript:
        for number, row in self._rows():
            self._take(number, row)
        for position, (number, message) in enumerate(self._messages.values()):
            for patch in self._events.get(position, ()):
                self._apply(patch)
            # Only a turn that called a tool has to carry a signature.
            if position in self._resumes and self._answered:
                self._thread.hint(_SIGNATURES_DROPPED)
            self._sizes_before[message["id"]] = self._size
            self._follow(number, message)
        return self._transcript

    def _rows(self) -> Iterator[tuple[int, Object]]:
        with opened(self._path) as file:
            is_one_object = b"projectHash" not in file.readline(2**16)
        whole = document(self._path) if is_one_object else None
        if isinstance(whole, dict):
            yield 1, whole
        elif is_one_object and self._path.suffix == ".json":
            raise OSError(0, NO_DOCUMENT)
        else:
            yield from ((number, row) for number, _, row in rows(self._path, _OBJECT, self._transcript))

    def _take(self, number: int, row: Object) -> None:
        if "sessionId" in row:
            self._name(row)
            for position, message in enumerate(as_list(row.get("messages")), number):
                self._note(position, as_object(message))
        elif "$set" in row:
            if dig(row, "$set", "sessionId"):
                self._resumes.add(len(self._messages))
            for message in as_list(dig(row, "$set", "messages")):
                self._note(number, as_object(message))
        elif "$patch" in row:
            self._events.setdefault(len(self._messages), []).append(as_object(row["$patch"]))
        elif "id" in row:
            self._note(number, row)
        elif "$rewindTo" in row:
            self._events.setdefault(len(self._messages), []).append(row)
        else:
            self._transcript.skipped[UNKNOWN] += 1

    def _name(self, header: Object) -> None:
        thread = self._thread
        thread.id = thread.session = thread.id or as_text(header["sessionId"])
        if header.get("kind") == "subagent" and self._path.parent.parent.name == "chats":
            thread.parent = thread.session = self._path.parent.name

    def _note(self, number: int, message: Object) -> None:
        """A later copy has more of the tool calls, but may have lost the tokens."""
        message_id = as_text(message.get("id"))
        if not message_id:
            self._transcript.skipped[UNREADABLE] += 1
            return
        first_line, known = self._messages.get(message_id, (number, {}))
        stated = {key: value for key, value in message.items() if value}
        self._messages[message_id] = first_line, stated | known | _latest_of(stated)

    def _apply(self, patch: Object) -> None:
        if "$rewindTo" in patch:
            self._rewind(self._sizes_before.get(as_text(patch["$rewindTo"]), 0))
        first_id = next(iter(self._messages))
        self._remove(list(map(as_text, as_list(patch.get("removeIds")))), first_id)
        for update in map(as_object, as_list(patch.get("updates"))):
            known = self._messages.get(as_text(update.get("id")))
            if known and "content" in update:
                self._update(known[1], update["content"], is_first=update["id"] == first_id)

    def _update(self, message: Object, content: object, is_first: bool) -> None:
        was, now = _parts(message.get("content")), _parts(content)
        message["content"] = content
        # The client also merges the next message into the first, which changes nothing that is sent.
        if is_first and now[: len(was)] != was:
            self._thread.hint(_OPENING_REWRITTEN)
        earlier = dict(_results_in(was))
        for call_id, response in _results_in(now):
            if earlier.get(call_id, response) != response:
                self._thread.shorten_result(call_id, response)
                self._sizes_before = {}

    def _rewind(self, kept_tokens: int) -> None:
        self._size = kept_tokens
        self._thread.rewound(kept_tokens)

    def _remove(self, message_ids: list[str], first_id: str) -> None:
        """The client also removes notices, and a turn that was cancelled or refused. Those are no compaction."""
        kinds = [self._messages[each][1].get("type") if each in self._messages else None for each in message_ids]
        if all(kind == "user" or kind in _NOTICES for kind in kinds):
            if first_id in message_ids:
                self._thread.hint(_OPENING_DROPPED)
            return
        kept = min(self._sizes_before.get(each, 0) for each in message_ids)
        if kept and self._latest_reply in message_ids:
            self._rewind(kept)
        else:
            self._size, self._sizes_before = 0, {}
            self._thread.compacted()

    def _follow(self, number: int, message: Object) -> None:
        thread, kind, time = self._thread, message.get("type"), time_of(message.get("timestamp"))
        if kind == "gemini":
            self._reply(number, message, time)
            self._latest_reply = message["id"]
        elif kind == "user":
            thread.time = time or thread.time
            for part in _parts(message.get("content")):
                if "text" in part:
                    thread.add_prompt(as_text(part["text"]))
                elif "functionResponse" in part:
                    self._result(
                        as_text(dig(part, "functionResponse", "id")), dig(part, "functionResponse", "response")
                    )
                else:
                    thread.add_image()
        elif kind not in _NOTICES:
            self._transcript.skipped[UNKNOWN] += 1

    def _reply(self, number: int, message: Object, time: float | None) -> None:
        thread, usage = self._thread, _usage(message.get("tokens"))
        calls = [as_object(call) for call in as_list(message.get("toolCalls"))]
        if usage.input_total:
            thread.id = thread.id or self._path.stem
            reply = Reply(usage, name(message.get("model")), called=tuple(name(call.get("name")) for call in calls))
            call = thread.call(thread.send(), _API, _HOST, reply, time, key=message["id"])
            self._transcript.entries.append(Entry(number, call))
            self._size = usage.input_total
        elif "model" in message:
            self._transcript.skipped[NO_USAGE] += 1
        thread.add_text("assistant", sum(len(as_text(part.get("text"))) for part in _parts(message.get("content"))))
        for each in calls:
            thread.add_call(each.get("name"), as_text(each.get("id")), encoded(each.get("args")))
        for each in calls:
            if each.get("result"):
                self._result(as_text(each.get("id")), _responses(each["result"]))
        thread.time = max([time or 0, *(time_of(each.get("timestamp")) or 0 for each in calls)]) or thread.time

    def _result(self, call_id: str, response: object) -> None:
        """Newer versions have it both with the call and in a message of its own."""
        if not call_id or call_id not in self._answered:
            self._answered.add(call_id)
            self._thread.add_result(call_id, encoded(response))


def _latest_of(message: Object) -> Object:
    return {key: message[key] for key in ("tokens", "toolCalls") if key in message}


def _results_in(parts: list[Object]) -> Iterator[tuple[str, bytes]]:
    for part in parts:
        if call_id := as_text(dig(part, "functionResponse", "id")):
            yield call_id, encoded(dig(part, "functionResponse", "response"))


def _responses(result: object) -> list[object]:
    """Without the call's id, so that equal results are known as such."""
    return [dig(part, "functionResponse", "response") or part for part in _parts(result)]


def _parts(content: object) -> list[Object]:
    if not content:
        return []
    parts = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else as_object(part) for part in parts]


def _usage(tokens: object) -> Usage:
    thoughts = count(tokens, "thoughts")
    output = count(tokens, "output") + thoughts
    return Usage(count(tokens, "input"), count(tokens, "cached"), 0, output, reports_cache=True, reasoning=thoughts)


def _project(path: Path) -> str:
    """A file beside the chats names it. Older versions keep only a hash."""
    for folder in path.parents[:2]:
        if folder.name == "chats":
            with suppress(OSError):
                return (folder.parent / ".project_root").read_text(errors="replace").strip()
    return ""


def _usual_files(home: Path, environment: Mapping[str, str]) -> Iterator[Path]:
    return Path(environment.get("GEMINI_CLI_HOME") or home).glob(".gemini/tmp/*/chats/**/*.json*")


def _recognises(head: Head) -> bool:
    if head.rows:
        return any("sessionId" in row and "projectHash" in row for row in head.rows)
    return _HEADER.search(head.data) is not None and b'"sessionId"' in head.data


FORMAT = Format(
    client=CLIENT,
    title="Gemini CLI",
    unrecorded="its calls for routing and for compaction, and interrupted ones",
    usual_files=_usual_files,
    recognises=_recognises,
    read=lambda path, _: _Reader(path).read(),
)
