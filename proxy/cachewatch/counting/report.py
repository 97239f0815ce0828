"""Files side by side, each measured in tool definitions."""

import io
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from statistics import median_low

from rich.console import Console

from cachewatch.config import Model
from cachewatch.counting.weights import Counted, Priced, Weight, weigh_text
from cachewatch.errors import OverLimit, UserError
from cachewatch.files import label_of, open_input
from cachewatch.records import Record
from cachewatch.reports.terminal import heading, line, table
from cachewatch.text import dollars, plural

TYPICAL_DEFINITION_TOKENS = 200
MAX_ROWS = 15
APPROXIMATION = (
    "Counts are tiktoken (o200k_base) approximations; a provider's own count differs, Claude's by up to 60%."
)


class Counts(Record, frozen=True):
    files: tuple[Weight, ...]
    definition_tokens: int
    """The median of the definitions given, or a typical size."""
    note: str = APPROXIMATION

    def in_definitions(self, tokens: int) -> str:
        factor = tokens / self.definition_tokens
        return f"{factor:,.0f}" if factor >= 10 else f"{factor:.1f}"


def count_files(paths: Sequence[str], limit_bytes: int, models: dict[str, Model] | None = None) -> Counts:
    """`models` are the configured prices and windows."""
    weights = tuple(_weigh_file(path, limit_bytes, models) for path in paths)
    sizes = [item.tokens for weight in weights for item in weight.definitions]
    return Counts(weights, median_low(sizes) if sizes else TYPICAL_DEFINITION_TOKENS)


def _weigh_file(path: str, limit_bytes: int, models: dict[str, Model] | None) -> Weight:
    label = label_of(path)
    with open_input(path) as file:
        content = file.read(limit_bytes + 1)
    try:
        if len(content) > limit_bytes:
            raise OverLimit(f"larger than limits.body_bytes ({limit_bytes:,})")
        return weigh_text(label, io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read(), models)
    except UnicodeDecodeError as error:
        raise UserError(f"{label} is not UTF-8 text (at byte {error.start:,}); save it as UTF-8") from None
    except OverLimit as error:
        raise UserError(f"cannot count {label}: {error}") from None


def print_counts(counts: Counts, console: Console) -> None:
    rows = []
    for weight in counts.files:
        parts = [Counted("html, raw" if weight.kind == "html" else weight.kind, weight.tokens)]
        if weight.extracted_tokens is not None:
            parts.append(Counted("extracted text", weight.extracted_tokens))
        parts += [Counted(f"  {item.name}", item.tokens) for item in weight.sections]
        for at, item in enumerate(parts):
            file = weight.file if at == 0 else ""
            rows.append((file, item.name, f"{item.tokens:,}", counts.in_definitions(item.tokens)))
    heading(console, "Files")
    table(console, ("file", "content", "tokens", "tool definitions"), rows, names=2)
    _print_tools(counts, console)
    console.print()
    for weight in counts.files:
        line(console, f"{weight.file}: {_sentence(weight, counts)}")
        if weight.priced:
            line(console, f"{weight.file}: {_price_sentence(weight.priced)}")
        if weight.broken_json:
            line(console, f"{weight.file} is not one valid JSON value, so it was counted as text.", "yellow")
    basis = "the median of those given" if any(weight.definitions for weight in counts.files) else "a typical size"
    line(console, f"One tool definition is taken as {counts.definition_tokens:,} tokens, {basis}.", "dim")
    line(console, counts.note, "dim")


def _sentence(weight: Weight, counts: Counts) -> str:
    if weight.kind == "tools":
        verb = "weighs" if len(weight.definitions) == 1 else "weigh"
        return f"{plural(len(weight.definitions), 'tool definition')} {verb} {weight.tokens:,} tokens."
    if largest := max(weight.outputs, key=lambda item: item.tokens, default=None):
        subject, tokens = f"the largest output, of {largest.name},", largest.tokens
    else:
        subject, tokens = f"this {'page' if weight.kind == 'html' else weight.kind}", weight.tokens
    return f"{subject} weighs as much as {counts.in_definitions(tokens)} tool definitions."


def _price_sentence(priced: Priced) -> str:
    facts = [f"{priced.model} would count about {priced.estimated_tokens:,} tokens"]
    if priced.window_tokens:
        facts.append(f"{priced.estimated_tokens / priced.window_tokens:.1%} of its window")
    if priced.input_usd is not None:
        facts.append(f"{dollars(priced.input_usd)} with no cache")
    assumed = f" Its price and window are assumed from {priced.assumed_from}." if priced.assumed_from else ""
    return f"{', '.join(facts)}.{assumed}"


def _print_tools(counts: Counts, console: Console) -> None:
    definitions = {item.name: item.tokens for weight in counts.files for item in weight.definitions}
    outputs: dict[str, list[int]] = defaultdict(list)
    for item in (item for weight in counts.files for item in weight.outputs):
        outputs[item.name].append(item.tokens)
    tools = sorted({*definitions, *outputs}, key=lambda tool: (-sum(outputs[tool]) - definitions.get(tool, 0), tool))
    columns: tuple[str, ...] = ("tool", "definition")
    if any(outputs.values()):
        columns += ("outputs", "median", "p95", "largest")

    def row(tool: str) -> list[str]:
        sizes = sorted(outputs[tool])
        spread = [median_low(sizes), sizes[ceil(len(sizes) * 0.95) - 1], sizes[-1]] if sizes else [None] * 3
        numbers = [definitions.get(tool), len(sizes), *spread]
        return [tool, *("-" if number is None else f"{number:,}" for number in numbers)][: len(columns)]

    if tools:
        heading(console, "Tools", "tokens")
        table(console, columns, [row(tool) for tool in tools], limit=MAX_ROWS)
