"""Collects what one conversation's prompt gains from call to call. Of a text, only its length and a digest are kept."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from cachewatch.apis.blocks import Role, digest_of
from cachewatch.apis.call import Call, Stretch
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Hint
from cachewatch.apis.reply import Reply, without_idle_zeros
from cachewatch.tags import PROJECT
from cachewatch.text import name
from cachewatch.vocabulary import Section

IMAGE_CHARS = 6000
"""A text of this length costs about what a screenshot does. The length of an image's data says nothing."""

_IMAGE_DATA = re.compile(rb'"(?:data": ?"|data:image/)[^"]{4000}')
_INJECTED = re.compile(r"\s*(?:<[\w -]{1,64}>|# \S+\.md instructions)")

Content = bytes | msgspec.Raw


@dataclass(slots=True)
class Sent:
    """What was known of a request when its reply began."""

    added: tuple[Stretch, ...]
    hints: tuple[Hint, ...]
    time: float | None
    identity: Identity
    forks: bool
    rewound_to: int | None
    shortened: tuple[Stretch, ...]


@dataclass(slots=True)
class Thread:
    client: str
    session: str
    id: str
    parent: str = ""
    folder: str = ""
    forks: bool = False
    time: float | None = None
    """Of the latest row that the next request would have waited for."""
    _version: str = ""
    _added: list[Stretch] = field(default_factory=list)
    _shortened: list[Stretch] = field(default_factory=list)
    _hints: list[Hint] = field(default_factory=list)
    _compaction: str | None = None
    _rewound_to: int | None = None

    def add_text(self, section: Section, chars: int) -> None:
        """Texts of one section that follow each other are one stretch."""
        if not chars:
            return
        if self._added and self._added[-1].section == section and self._added[-1].form != "call":
            chars += self._added.pop().chars
        role: Role = "assistant" if section in ("assistant", "thinking") else "user"
        self._added.append(Stretch(section, chars, "thinking" if section == "thinking" else "other", role))

    def add_prompt(self, text: str) -> None:
        self.add_text("injected" if is_injected(text) else "user", len(text))

    def add_image(self) -> None:
        self.add_text("media", IMAGE_CHARS)

    def add_call(self, tool: object, call_id: str, arguments: Content) -> None:
        tool = name(tool)
        content = xxh3_64_intdigest(arguments) ^ digest_of(tool)
        self._added.append(Stretch("assistant", len(arguments), "call", "assistant", tool, digest_of(call_id), content))

    def add_result(self, call_id: str, output: Content) -> None:
        self._added.append(_result(call_id, output))

    def shorten_result(self, call_id: str, output: Content) -> None:
        """The client sends this in place of an earlier result."""
        left = _result(call_id, output)
        self._added = [left if (it.form, it.call_id) == (left.form, left.call_id) else it for it in self._added]
        self._shortened.append(left)

    def hint(self, hint: Hint) -> None:
        self._hints.append(hint)

    def runs_version(self, version: str) -> None:
        if version and version != self._version:
            if self._version:
                detail = f"The client went from version {name(self._version)} to {name(version)}."
                self.hint(Hint("system_changed", "upgrade", f"{detail} What that changed was not recorded."))
            self._version = version

    def compacted(self, trigger: object = None) -> None:
        self._added.clear()
        self._compaction = trigger if isinstance(trigger, str) else ""

    def rewound(self, prompt_tokens: int) -> None:
        """Takes the size of the last prompt that is still in the history, or 0 if none is."""
        self._rewound_to = prompt_tokens
        # Only what the user said since is sent, after a reply that is not known any more.
        typed = takewhile(lambda it: it.role == "user" and it.form != "result", reversed(self._added))
        self._added = [Stretch("unseen", role="assistant"), *reversed(list(typed))]

    def send(self) -> Sent:
        """A reply begins. What is added from now on is part of the next request."""
        trigger = self._compaction if self._compaction in ("auto", "manual") else None
        identity = Identity(
            name(self.session),
            name(self.id),
            name(self.parent),
            follows_compaction=self._compaction is not None,
            compaction_trigger=trigger,
            client=self.client,
        )
        added, hints, shortened = tuple(self._added), tuple(self._hints), tuple(self._shortened)
        sent = Sent(added, hints, self.time, identity, self.forks, self._rewound_to, shortened)
        self._added, self._hints, self._compaction, self.forks = [], [], None, False
        self._rewound_to, self._shortened = None, []
        return sent

    def take_back(self, sent: Sent) -> None:
        """The request was not billed, so the next one is the first to have what it added."""
        self._added[:0], self._hints[:0], self._shortened[:0] = sent.added, sent.hints, sent.shortened
        self.forks |= sent.forks
        if self._rewound_to is None:
            self._rewound_to = sent.rewound_to
        if sent.identity.follows_compaction:
            self._compaction = sent.identity.compaction_trigger or ""

    def call(self, sent: Sent, api: str, host: str, reply: Reply, ended: float | None, **more: Any) -> Call:
        """`more` are further fields of the call."""
        time = ended if sent.time is None else sent.time
        fields = {"model": reply.model, "identity": sent.identity, **more}
        return Call(
            via="transcript",
            api=api,
            host=host,
            reply=without_idle_zeros(reply, host),
            time=time,
            duration_s=None if time is None or ended is None else max(0.0, ended - time),
            app=self.client,
            tags=_tags(self.folder),
            added=sent.added,
            hints=sent.hints,
            forks=sent.forks,
            rewound_to=sent.rewound_to,
            shortened=sent.shortened,
            **fields,
        )


def _result(call_id: str, output: Content) -> Stretch:
    section: Section = "tool_results"
    chars = len(output)
    if chars > IMAGE_CHARS and (images := len(_IMAGE_DATA.findall(memoryview(output)))):
        section, chars = "media", images * IMAGE_CHARS
    return Stretch(section, chars, "result", "user", "", digest_of(call_id), xxh3_64_intdigest(output))


def is_injected(text: str) -> bool:
    """Clients wrap what they add to the user's words in tags."""
    return _INJECTED.match(text) is not None


@lru_cache(maxsize=1000)
def _tags(folder: str) -> dict[str, str]:
    """Only the base name, since a path can name a person or a customer."""
    base_name = re.split(r"[/\\]", folder.rstrip("/\\"))[-1]
    return {PROJECT: base_name} if base_name else {}


def encoded(value: object) -> bytes:
    return msgspec.json.encode(value)
