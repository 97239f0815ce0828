"""A round as the table of the cache sees it: digests, sizes, markers and times."""

import dataclasses

from msgspec.structs import replace

from cachewatch.apis.blocks import digest_of
from cachewatch.apis.lines import lines_of
from cachewatch.cache.table import Overlap, Query, chain
from cachewatch.conversations.round import Round
from cachewatch.conversations.sequences import common_prefix
from cachewatch.vocabulary import LEVELS, Level


def query_of(new: Round, sender: str, keys: list[int]) -> Query:
    blocks = new.blocks

    def tool_run(index: int) -> str:
        return blocks[index].form if blocks[index].form in ("call", "result") else ""

    rules = new.rules
    if new.prompt.only_marked and rules.caching == "implicit":
        rules = dataclasses.replace(rules, caching="none")
    return Query(
        keys=keys,
        edges=new.layout.edges,
        head_ends=(new.tools_end, new.head_end),
        breakpoints=new.breakpoints,
        lifetime_s=new.default_lifetime_s,
        tool_run=tool_run,
        rules=rules,
        time=new.time,
        first_byte_s=new.first_byte_s,
        sender=sender,
    )


def keys_of(new: Round, salts: tuple[int, ...], earlier_keys: list[int]) -> list[int]:
    """`earlier_keys` are those of another round, as far as it has the same head and the same blocks.

    A salt enters with the first block of its level. If the keys agree past the last salt, the rest agree too.
    """
    digests = [block.digest for block in new.blocks[: new.head_end + 1]]
    for start, salt in zip((0, new.tools_end, new.head_end), salts, strict=True):
        if start < len(digests):
            digests[start] += salt
    keys = chain(digests, start=[digest_of(ascii(new.namespace))])
    if earlier_keys[: len(keys)] == keys:
        keys = earlier_keys
    return chain([block.digest for block in new.blocks[len(keys) - 1 :]], start=keys)


def salts_of(new: Round) -> tuple[int, ...]:
    """For each level, a digest of all but the text that its keys depend on."""
    salts = []
    for level in LEVELS:
        depends_on: list[object] = [
            (name, digest) for name, digest in sorted(new.parameters.items()) if new.rules.parameters.get(name) == level
        ]
        if level == LEVELS[0]:
            unseen_history = "" if new.held else new.prompt.continues
            depends_on += [new.model, sorted(scope_of(new).items()), sorted(new.routing.items()), unseen_history]
        salts.append(digest_of(ascii((level, depends_on))))
    return tuple(salts)


def scope_of(new: Round) -> dict[str, str]:
    """A credential stands for the account only where no reply names the account."""
    if any(name in new.scope for name in new.rules.account_headers):
        return {name: value for name, value in new.scope.items() if name != "credential"}
    return new.scope


def overlapping(query: Query, new: Round, old: Round, old_keys: list[int]) -> Query:
    """Adds how far the prompt starts like an earlier one, down to the line."""
    blocks = max(0, common_prefix(old_keys, query.keys) - 1)
    inner_tokens = 0
    if not query.rules.needs_markers and blocks < min(len(old.blocks), len(new.blocks)):
        inner_tokens = _inner_tokens(old, new, blocks)
    return replace(query, overlap=Overlap(old_keys[-1], blocks, inner_tokens))


def _level_at(new: Round, index: int) -> Level:
    if index < new.tools_end:
        return "tools"
    return "system" if index < new.head_end else "messages"


def _inner_tokens(old: Round, new: Round, index: int) -> int:
    was, now = old.blocks[index], new.blocks[index]
    if (was.form, was.role, was.call_id) != (now.form, now.role, now.call_id) or was.content == now.content:
        return 0
    levels = LEVELS.index(_level_at(new, index)) + 1
    if salts_of(old)[:levels] != salts_of(new)[:levels]:
        return 0
    old_lines, lines = lines_of(was), lines_of(now)
    # Digests are blind to the white space around a line, and the cache is not. Offsets show it.
    same = min(common_prefix(old_lines.digests, lines.digests), common_prefix(old_lines.ends, lines.ends))
    return new.layout.tokens(index) * lines.chars(same) // max(1, lines.chars(len(lines.ends)))
