"""*Inserts* are what a coding agent puts into its prompt on the user's behalf: instruction files, the list of skills,
and each MCP server's instructions. This module finds them in a block, by the lines that the clients write around them.
"""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import NamedTuple

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.facts import fact
from cachewatch.text import name as as_name
from cachewatch.tokens.encoder import count_tokens
from cachewatch.tokens.estimate import text_counts
from cachewatch.vocabulary import InsertKind

SKILLS = "skills"
UNNAMED = "(unnamed)"
"""For what does not look like the name of a file, and so may be prompt text."""
MAX_SPANS = 200


class Span(NamedTuple):
    kind: InsertKind
    name: str
    share: float
    """Of the block's tokens."""
    heading: int = 0
    """The digest of a heading that may be another server's name, or just part of this one's instructions."""


class _Frame(NamedTuple):
    kind: InsertKind
    hint: str
    """Most texts lack it, which is far quicker to learn than that they lack `start`."""
    start: str
    """Its group, if any, is the name."""
    end: str = ""
    """Without one, the insert goes on to the next, or to the end of its reminder."""


_FILE = r"[\w.+-]{1,80}\.\w{1,8}"
_PATH = r"(?:[/~]|[A-Za-z]:[\\/])[^\n]{1,500}?"
_CLAUDE_SERVERS = "# MCP Server Instructions"
_FRAMES = (
    # Claude Code
    _Frame("instruction_file", "Contents of ", rf"^Contents of ({_PATH}|{_FILE}) \([^\n]{{1,200}}\):$"),
    _Frame("instruction_file", "Contents of ", rf"^Contents of ({_PATH}(?i:(?<=\.md)|(?<=\.mdc))):$"),
    _Frame("skill_list", "skills are available", r"^The following skills are available.*\n", r"\n\n(?!- )"),
    _Frame("mcp_server", _CLAUDE_SERVERS, rf"^{_CLAUDE_SERVERS}\n\n.{{0,500}}\n\n## (.{{1,100}})$"),
    # Codex
    _Frame("instruction_file", ".md instructions", rf"^# ({_FILE}) instructions\b", r"</INSTRUCTIONS>"),
    _Frame("skill_list", "<skills_instructions>", r"^<skills_instructions>", r"</skills_instructions>"),
    # Gemini CLI
    _Frame("instruction_file", "--- Context from: ", r"^--- Context from: (.{1,500}) ---$", r"--- End of Context .*"),
    _Frame(
        "mcp_server", "the tool server '", r"^The following .{1,50} tool server '(.{1,100})':$", r"-\[end of server .*"
    ),
    # OpenCode
    _Frame("instruction_file", "Instructions from: ", rf"^Instructions from: ({_PATH}$|https?://[^\s?#]{{1,500}})"),
    _Frame("mcp_server", "<mcp_instructions>", r'^ *<server name="(.{1,100})">$', r"</server>"),
    # All but Codex, in the system prompt or in the description of a tool
    _Frame("skill_list", "<available_skills>", r"(?:^|(?<=\\n))<available_skills>", r"</available_skills>"),
)
_END_OF_REMINDER = "\n</system-reminder>"
_HEADING = re.compile(r"(?<=\n\n)## (.{1,100})$", re.MULTILINE)


@fact("inserts", tuple[Span, ...])
def inserts_in(block: Block) -> tuple[Span, ...]:
    """A tool's result has none: a file that an agent reads may well hold such lines."""
    if not may_hold_inserts(block):
        return ()
    text, spans = block.text, []
    for frame, name, start, end in _framed(text):
        for heading, piece in _pieces(frame, text[start:end]):
            share = count_tokens(piece) / max(1, text_counts(block).tokens)
            if heading and f"mcp__{server_key(heading)}__" in text:
                name, heading = heading, ""
            spans.append(Span(frame.kind, _kept(frame.kind, name), share, heading_digest(heading) if heading else 0))
    return tuple(spans[:MAX_SPANS])


def may_hold_inserts(block: Block) -> bool:
    if block.form == "definition":
        return "skill" in block.name.lower()
    return block.form in ("text", "turn_scoped") and block.role != "assistant"


def server_key(server: str) -> str:
    """As it is spelt in the names of its tools."""
    return re.sub(r"[^\w-]", "_", server)


def heading_digest(server: str) -> int:
    return digest_of(server_key(server))


def _kept(kind: InsertKind, name: str) -> str:
    if kind == "skill_list":
        return SKILLS
    if kind == "mcp_server":
        return as_name(server_key(name))
    if "://" in name:
        name = name.split("://", 1)[1].partition("/")[2]
    # A Windows path takes both kinds of slash. The folders would tell of the user and the project.
    base_name = PureWindowsPath(name).name
    return base_name if re.fullmatch(_FILE, base_name) else UNNAMED


def _framed(text: str) -> Iterator[tuple[_Frame, str, int, int]]:
    """(frame, name, start, end), in order and without overlap."""
    frames = [frame for frame in _FRAMES if frame.hint in text]
    starts = [(match, frame) for frame in frames for match in re.finditer(frame.start, text, re.MULTILINE)]
    starts = sorted(starts, key=lambda start: start[0].start())[:MAX_SPANS]
    limits = [match.start() for match, _ in starts[1:]] + [len(text)]
    end = 0
    for (match, frame), limit in zip(starts, limits, strict=False):
        if match.start() < end:
            continue
        closing = re.compile(frame.end).search(text, match.end() + 1) if frame.end else None
        end = closing.end() if closing else limit
        end_of_reminder = text.find(_END_OF_REMINDER, match.end(), end)
        if end_of_reminder >= 0:
            end = end_of_reminder
        yield frame, match[1] if match.groups() else "", match.start(), end


def _pieces(frame: _Frame, text: str) -> Iterator[tuple[str, str]]:
    """(heading, text). Claude Code parts one server from the next by a heading alone."""
    headings = list(_HEADING.finditer(text))[1:MAX_SPANS] if frame.hint == _CLAUDE_SERVERS else []
    heading, start = "", 0
    for match in headings:
        yield heading, text[start : match.start()]
        heading, start = match[1], match.start()
    yield heading, text[start:]
