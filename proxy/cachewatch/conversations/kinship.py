"""Whether a request is the next round of a conversation, or could only share its cache."""

import re

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.conversations.comparison import Comparison, in_full
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import SUMMARY_WITHIN_BLOCKS, Round, opens_turn
from cachewatch.conversations.sequences import common_prefix
from cachewatch.vocabulary import ACCIDENTAL_KINDS

SAME_AGENT_SIMILARITY = 0.5
"""Requests that share less of their head than this come from different agents."""

_ASKS_FOR_SUMMARY = re.compile(
    r"summar|compact|condens|handoff|state_snapshot|zusammenfass|résum|resum[ei]|总结|要約", re.IGNORECASE
)
_CARRIES_SUMMARY = re.compile(
    r"continued from a previous|summary of (?:\w+ ){0,2}(?:conversation|session|work)"
    r"|(?:conversation|previous|earlier|context) summary|<(?:summary|state_snapshot)>|\bsummary (?:so far|produced by)",
    re.IGNORECASE,
)
_SCAN_CHARS = 2000
_PHRASE_WORDS = 8
_PHRASE_SCAN_CHARS = 40_000
_PHRASE_PART = re.compile(r"[\u3040-\u9fff]|\w+")
"""A word, or one character of a script without spaces."""


def reads_as_summary_request(blocks: list[Block], head_end: int) -> bool:
    last = blocks[-1] if len(blocks) > head_end + 1 else None
    return bool(
        last
        and last.form == "text"
        and last.role != "assistant"
        and _ASKS_FOR_SUMMARY.search(last.text, 0, _SCAN_CHARS)
    )


def sample_of_summary(reply_text: str, opening: list[Block]) -> int:
    """The digest of a phrase by which to know a summary when it is sent back, or 0."""
    # Clients strip tags and a model's preamble, so it comes from the longest line near the end.
    line = max(reply_text[len(reply_text) // 2 :].split("\n") + reply_text.split("\n")[-1:], key=len)
    phrases = _phrases(line)
    if not phrases:
        return 0
    sample = phrases[len(phrases) // 2]
    # Words that the reply took from the opening will be in the next task's opening too.
    return 0 if any(sample in _phrases(block.text) for block in opening) else sample


def _phrases(text: str) -> list[int]:
    words = _PHRASE_PART.findall(text, 0, _PHRASE_SCAN_CHARS)
    return [digest_of(" ".join(words[at : at + _PHRASE_WORDS])) for at in range(len(words) - _PHRASE_WORDS + 1)]


def may_be_same(old: Round, new: Round) -> bool:
    """Identity only rules out; content decides."""
    if old.requested_model != new.requested_model and not old.reply.failed and old.history == new.history:
        return False  # One question, put to several models.
    if old.is_bare_warm_up and new.has_turn:
        return False  # Those turns are from elsewhere.
    if new.is_bare_warm_up and not old.is_bare_warm_up:
        return False  # In that round's place, it would hide the history from the next one.
    return _names_agree(old, new)


def warms_up_for(old: Round, new: Round) -> bool:
    """A client resumes the conversation on a new connection."""
    is_named = bool(new.identity.thread) and _names_agree(old, new)
    return new.is_bare_warm_up and not old.is_bare_warm_up and is_named


def _names_agree(old: Round, new: Round) -> bool:
    sessions = {old.identity.session, new.identity.session} - {""}
    return old.identity.thread == new.identity.thread and len(sessions) <= 1


def continues(comparison: Comparison) -> bool:
    old, new = comparison.old, comparison.new
    if not may_be_same(old, new) or _only_quotes_history(comparison):
        return False
    if new.identity.thread:
        return True
    opening = range(old.head_end, old.opening_end)
    # A provider may drop thinking, so it says nothing about whose history this is.
    history = [index for index in range(old.head_end, len(old.blocks)) if old.blocks[index].form != "thinking"]
    turns = [index for index in history if old.blocks[index].role == "assistant"]
    if turns and _has_another_task(comparison, opening) and not _has_same_replies(comparison, old.blocks[turns[-1]]):
        return False
    is_whole = all(map(comparison.survives, history))
    if not comparison.adds_turn:
        return _repeats(comparison, is_whole, opening, turns)
    if not has_same_head(comparison):
        return is_whole and bool(turns or _is_same_opening(comparison, opening))
    if not turns:
        asked = [index for index in opening if old.blocks[index].section == "user"] or opening
        return any(map(comparison.survives, asked[-2:]))
    recognised = sum(map(comparison.survives, range(old.head_end, len(old.blocks))))
    is_mostly_recognised = recognised * 2 >= comparison.known_end - new.head_end
    return (comparison.survives(turns[-1]) and is_mostly_recognised) or _rewinds(comparison, opening, turns)


def _only_quotes_history(comparison: Comparison) -> bool:
    """A title, routing or summary request has a prompt of its own and no tools."""
    lost_its_tools = comparison.old.tools_end and not comparison.new.tools_end
    return bool(lost_its_tools) and not has_same_head(comparison) and not _system_survives(comparison)


def _is_same_opening(comparison: Comparison, opening: range) -> bool:
    """The second round of a conversation, under another head: the same tools and task, and one model turn more."""
    old, new = comparison.old, comparison.new
    turns = sum(opens_turn(new.blocks, index) for index in range(new.head_end, len(new.blocks)))
    same_tools = old.blocks[: old.tools_end] == new.blocks[: new.tools_end]
    return turns == 1 and same_tools and 0 < len(opening) <= shared_history(comparison)


def _repeats(comparison: Comparison, is_whole: bool, opening: range, turns: list[int]) -> bool:
    """With no new model turn, a request is a retry or else the next of many one-shot requests."""
    old, new = comparison.old, comparison.new
    if comparison.shared == len(old.blocks):
        return True
    if not has_same_head(comparison):
        return False
    if is_whole and _transcript_grew(comparison):
        return True
    if is_whole and turns and old.blocks[-1].content == new.blocks[comparison.known_end - 1].content:
        return True
    return _rewinds(comparison, opening, turns)


def _has_another_task(comparison: Comparison, opening: range) -> bool:
    return any(
        change.level == "messages"
        and change.kind in ("counter", "id", "edited")
        and change.index - comparison.new.head_end < len(opening)
        for change in comparison.changes
    )


def _has_same_replies(comparison: Comparison, last_reply: Block) -> bool:
    """Runs of one agent look alike. Only the very same turn, call id and all, ties two together."""
    old, new = comparison.old, comparison.new
    calls = {block for block in old.history if block.form == "call"}
    in_their_place = [block for block in new.blocks[: comparison.known_end] if block.form == "call"]
    if calls and in_their_place and calls.isdisjoint(in_their_place):
        return False  # A text such as "Done." has no id, and any run may end in it.
    return last_reply in new.blocks


def _transcript_grew(comparison: Comparison) -> bool:
    """Some agents keep their whole history in one message."""
    blocks = comparison.new.blocks
    kinds = [
        change.kind for change in comparison.changes if change.index == len(blocks) - 1 and not change.is_whole_block
    ]
    if not kinds:
        return False
    was = comparison.old.blocks[-1]
    return "window_rolled" in kinds or digest_of(blocks[-1].text[: was.chars]) == outline_of(was).text


def _rewinds(comparison: Comparison, opening: range, turns: list[int]) -> bool:
    """Within a session, the same opening is the same conversation even if its latest turns are gone."""
    in_session = comparison.old.identity.session and comparison.new.identity.session
    has_turn = any(block.role == "assistant" for block in comparison.new.history)
    return bool(in_session and turns and has_turn and opening) and all(map(comparison.survives, opening))


def _system_survives(comparison: Comparison) -> bool:
    old = comparison.old
    system = range(old.tools_end, old.head_end)
    kept = sum(old.layout.tokens(index) for index in system if comparison.survives(index))
    return kept * 2 >= old.head_tokens - old.layout.edges[old.tools_end] and (
        bool(system) or comparison.new.head_end == 0
    )


def is_compaction(comparison: Comparison) -> bool:
    old, new = comparison.old, comparison.new
    if not may_be_same(old, new) or not has_same_head(comparison):
        return False
    turns = [index for index in range(old.head_end, len(old.blocks)) if old.blocks[index].role == "assistant"]
    if not turns or (comparison.survives(turns[0]) and comparison.survives(turns[len(turns) // 2])):
        return False
    if new.identity.follows_compaction or new.identity.window != old.identity.window:
        return True
    known = set(old.blocks)
    fresh = [
        block
        for block in new.history[:SUMMARY_WITHIN_BLOCKS]
        if block not in known and block.form in ("text", "summary")
    ]
    if old.summary_sample and any(old.summary_sample in _phrases(block.text) for block in fresh):
        return True
    linked = (
        old.identity.session
        or old.asks_for_summary
        or any(map(comparison.survives, range(old.head_end, len(old.blocks))))
    )
    return bool(linked) and any(map(_is_summary, fresh))


def opens_with_summary(new: Round) -> bool:
    """What can be told of a compaction without the round before."""
    return new.identity.follows_compaction or any(map(_is_summary, new.history[:SUMMARY_WITHIN_BLOCKS]))


def _is_summary(block: Block) -> bool:
    if block.form == "text":
        return bool(_CARRIES_SUMMARY.search(block.text, 0, _SCAN_CHARS))
    return block.form == "summary"


def shared_history(comparison: Comparison) -> int:
    """How many blocks open both histories, whatever the heads."""
    return common_prefix(comparison.old.history, comparison.new.history)


def is_fork(comparison: Comparison) -> bool:
    return any(block.role == "assistant" for block in comparison.new.history[: shared_history(comparison)])


def quotes_latest_turns(comparison: Comparison) -> bool:
    """A request for a route shows the model the end of a history, under other ids, and offers it no tools."""
    old, new = comparison.old, comparison.new
    if not old.tools_end or not new.offers_no_tools:
        return False
    quoted = {block.content for block in new.history if block.form in ("call", "result")}
    return bool(quoted) and quoted <= {block.content for block in old.history}


def has_same_head(comparison: Comparison) -> bool:
    return comparison.head_similarity >= SAME_AGENT_SIMILARITY


def summarises(comparison: Comparison) -> bool:
    """A summary request that resends most of a history under a head of its own."""
    old, new = comparison.old, comparison.new
    if not new.asks_for_summary or old.model != new.model:
        return False
    history = range(old.head_end, len(old.blocks))
    quoted = [old.blocks[index] for index in history if comparison.survives(index)]
    is_title = new.blocks and "title" in new.blocks[-1].text[:_SCAN_CHARS].lower() and not new.identity.asks_for_summary
    # Without a model turn it is a document that is to be summarised, not a conversation.
    has_turn = any(block.role == "assistant" for block in quoted)
    if not has_turn or is_title or len(quoted) * 2 <= len(history):
        return False
    changes = in_full(comparison).changes
    return any(change.level != "messages" and change.kind not in ACCIDENTAL_KINDS for change in changes)
