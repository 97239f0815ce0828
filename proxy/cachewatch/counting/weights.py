"""What a request body, a tool list, a web page or any text weighs, in plain tiktoken counts."""

import json
import re
from collections import Counter
from typing import Any, Literal
from urllib.parse import urlsplit

from cachewatch.apis.blocks import Block
from cachewatch.apis.jsonish import as_list, as_object, compact, dig, load
from cachewatch.apis.prompt import Prompt
from cachewatch.apis.registry import find_api
from cachewatch.apis.reply import Usage
from cachewatch.apis.request import ParseMemory
from cachewatch.ballast.inventory import Inventory
from cachewatch.ballast.markup import extract_text, is_html
from cachewatch.config import Ballast, Model
from cachewatch.errors import Unparsed
from cachewatch.prices.pricer import Pricer
from cachewatch.recordings.rows import is_bare_body, url_for
from cachewatch.records import Record
from cachewatch.text import name
from cachewatch.tokens.encoder import count_tokens
from cachewatch.tokens.estimate import estimate, text_counts
from cachewatch.tokens.families import family_of
from cachewatch.tokens.layout import lay_out
from cachewatch.vocabulary import SECTIONS

_LIKE_JSON = re.compile(r'\s*[{[]\s*["{[]')
_TOOL_KEYS = frozenset({"description", "parameters", "input_schema", "inputSchema"})
_SENT_OF_MCP_TOOL = ("name", "description", "inputSchema")
"""A client keeps the rest, such as icons and the output schema, to itself."""


class Counted(Record, frozen=True):
    name: str
    tokens: int


class Priced(Record, frozen=True):
    """A request as its model would count and bill it, with no cache."""

    model: str
    estimated_tokens: int
    input_usd: float | None
    window_tokens: int | None
    assumed_from: str | None


class Weight(Record, frozen=True):
    file: str
    kind: Literal["request", "tools", "html", "text"]
    tokens: int
    extracted_tokens: int | None = None
    sections: tuple[Counted, ...] = ()
    definitions: tuple[Counted, ...] = ()
    outputs: tuple[Counted, ...] = ()
    broken_json: bool = False
    """It may be a request or a tool list with a typing mistake."""
    priced: Priced | None = None


def weigh_text(file: str, text: str, models: dict[str, Model] | None = None) -> Weight:
    try:
        value = load(text.encode()) if text.lstrip()[:1] in ("{", "[") else None
    except Unparsed:
        value = None
    if isinstance(value, dict) and is_bare_body(value) and (weight := _request(file, value, models or {})):
        return weight
    if definitions := _definitions(value):
        return Weight(file, "tools", sum(item.tokens for item in definitions), definitions=definitions)
    if value is None and (is_html(text) or text.lstrip()[:14].lower().startswith(("<!doctype html", "<html"))):
        return Weight(file, "html", count_tokens(text), count_tokens(extract_text(text)))
    return Weight(file, "text", count_tokens(text), broken_json=value is None and bool(_LIKE_JSON.match(text)))


def _request(file: str, body: dict[str, Any], models: dict[str, Model]) -> Weight | None:
    url = url_for(body)
    path = urlsplit(url).path
    api = find_api(path)
    if api is None:
        return None
    prompt = api.read_prompt(api.request(json.dumps(body).encode(), {}, path, ParseMemory()))
    blocks = [slot.block for slot in prompt.slots]
    if all(block.form == "other" for block in blocks):
        return None  # Data that merely has a member called `messages`.
    model = name(body.get("model") or body.get("modelId"))
    family = family_of(model)

    def tokens(block: Block) -> int:
        return estimate(block, family) if block.media else text_counts(block).tokens

    inventory = Inventory()
    inventory.extend(blocks, set(), Ballast())
    sections: Counter[str] = Counter()
    for block in blocks:
        sections[block.section] += tokens(block)
    return Weight(
        file,
        "request",
        sections.total(),
        sections=tuple(Counted(section, sections[section]) for section in SECTIONS if section in sections),
        definitions=tuple(Counted(block.name, tokens(block)) for block in blocks if block.form == "definition"),
        outputs=tuple(Counted(tool, tokens(blocks[index])) for index, tool in inventory.tool_at.items()),
        priced=_priced(prompt, url, model, models) if model else None,
    )


def _priced(prompt: Prompt, url: str, model: str, models: dict[str, Model]) -> Priced:
    blocks = [slot.block for slot in prompt.slots]
    tokens = lay_out(prompt, blocks, family_of(model), usage=None, host="", has_unseen=False).total
    pricer = Pricer(models, url, (model, model), time=None, context={}, long_write_factor=1.0)
    bill, _ = pricer.cost(Usage(tokens), tokens, written_long=0)
    return Priced(model, tokens, bill.known(bill.total_usd), pricer.context_window(), pricer.assumed_from)


def _definitions(value: Any) -> tuple[Counted, ...]:
    listed = dig(value, "result", "tools") or dig(value, "tools") or value
    entries = listed if isinstance(listed, list) else [listed]
    tools = [
        as_object(dig(tool, "function") or dig(tool, "toolSpec") or tool)
        for entry in entries
        for tool in as_list(dig(entry, "functionDeclarations")) or [entry]
    ]
    named = [tool for tool in tools if isinstance(tool.get("name"), str) and not _TOOL_KEYS.isdisjoint(tool)]
    # Many JSON documents have a name and a description; a schema makes it a tool.
    if not any(key in tool for tool in named for key in _TOOL_KEYS - {"description"}):
        return ()
    sent = [
        {key: tool[key] for key in _SENT_OF_MCP_TOOL if key in tool} if "inputSchema" in tool else tool
        for tool in named
    ]
    return tuple(Counted(name(tool["name"]), count_tokens(compact(tool))) for tool in sent)
