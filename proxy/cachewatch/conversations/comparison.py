"""How a request differs from an earlier one, block by block. Knows nothing of usage or verdicts."""

from collections import Counter, defaultdict

from msgspec import Struct
from msgspec.structs import replace

from cachewatch.apis.blocks import Block
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.places import TextChange, excerpt
from cachewatch.conversations.round import Round, opens_turn
from cachewatch.conversations.sequences import Run, common_prefix, equal_runs, gaps
from cachewatch.conversations.text_changes import TextComparison, compare_texts, likeness
from cachewatch.records import Record
from cachewatch.vocabulary import Kind, Level

MAX_TEXT_DIFFS = 40
"""Per level. Further changed blocks are taken to have changed as the last one did, which bounds the work."""
SAME_BLOCK_SIMILARITY = 0.5
"""A block that keeps half of its text was edited. One that keeps less was replaced."""
SUMMARY_MIN_TOKENS = 40
"""What replaces dropped turns is a summary from this size on; anything shorter is a notice."""


class Change(Record, frozen=True):
    level: Level
    kind: Kind
    path: str
    index: int
    """Of the block in the new round."""
    offset: int
    """Tokens before it in the new round."""
    old_offset: int
    text: TextChange | None = None
    block: Block | None = None
    freed_tokens: int = 0
    is_whole_block: bool = True
    """Otherwise it lies inside the block's text."""


class Comparison(Struct):
    old: Round
    new: Round
    shared: int
    """Leading blocks that are identical."""
    changes: list[Change] = []
    runs: list[Run] = []
    """Identical stretches, in order."""
    akin: set[int] = set()
    """Old blocks past the shared ones that are still there in substance."""
    known_end: int = 0
    """Blocks of the new round from here on are what this round adds."""
    head_similarity: float = 1.0
    is_rough: bool = False
    """Some changed blocks were not diffed. Their kind is only a guess, and they have no place."""

    @property
    def adds_turn(self) -> bool:
        return any(block.role == "assistant" for block in self.new.blocks[self.known_end :])

    @property
    def added_turns(self) -> list[int]:
        """Where each begins."""
        blocks = self.new.blocks
        return [index for index in range(self.known_end, len(blocks)) if opens_turn(blocks, index)]

    def survives(self, old_index: int) -> bool:
        return old_index < self.shared or old_index in self.akin


def compare(old: Round, new: Round, roughly: bool = False) -> Comparison:
    shared = common_prefix(old.blocks, new.blocks)
    comparison = Comparison(old, new, shared, known_end=max(shared, new.head_end))
    if shared == len(old.blocks) and old.head_end == new.head_end:
        comparison.runs = [Run(0, 0, shared)]
    else:
        _Aligner(comparison, roughly).align()
    return comparison


def in_full(comparison: Comparison) -> Comparison:
    return compare(comparison.old, comparison.new) if comparison.is_rough else comparison


class _Aligner:
    def __init__(self, comparison: Comparison, roughly: bool) -> None:
        self.result = comparison
        self.compare_texts = likeness if roughly else compare_texts
        self.old, self.new = comparison.old, comparison.new
        self.text_diffs: dict[Level, list[TextComparison]] = defaultdict(list)
        self.similar_head_tokens = 0.0

    def align(self) -> None:
        old, new, result = self.old, self.new, self.result
        self._tools()
        self._sequence("system", range(old.tools_end, old.head_end), range(new.tools_end, new.head_end))
        heads = [side.head_tokens - side.layout.edges[0] for side in (old, new)]
        result.head_similarity = self.similar_head_tokens / max(heads) if max(heads) else 1.0
        self._sequence("messages", range(old.head_end, len(old.blocks)), range(new.head_end, len(new.blocks)))
        result.changes.sort(key=lambda change: change.offset)

    def _tools(self) -> None:
        was, now = (_by_name(side.blocks[: side.tools_end]) for side in (self.old, self.new))
        order_was, order_now = [key for key in was if key in now], [key for key in now if key in was]
        if order_was != order_now:
            moved = common_prefix(order_was, order_now)
            self._note("tools", "reordered", was[order_was[moved]], now[order_now[moved]])
        for key, index in now.items():
            if key in was:
                self._pair("tools", was[key], index)
            else:
                self._note("tools", "added", min(index, self.old.tools_end), index)
        for key, index in was.items():
            if key not in now:
                self._note("tools", "removed", index, min(index, self.new.tools_end))
        self.result.runs.append(Run(0, 0, min(self.result.shared, self.old.tools_end)))

    def _sequence(self, level: Level, olds: range, news: range) -> None:
        was, now = self.old.blocks[olds.start : olds.stop], self.new.blocks[news.start : news.stop]
        grows = level == "messages"
        runs = equal_runs([block.content for block in was], [block.content for block in now], grows)
        while grows and runs and _was_appended_again(runs, was, now):
            runs.pop()
        for run in runs:
            self._run(level, Run(olds.start + run.old, news.start + run.new, run.length))
        differing = [
            (olds[gone.start : gone.stop], news[come.start : come.stop])
            for gone, come in gaps(runs, len(was), len(now))
        ]
        moved_old, moved_new = self._moves(level, differing, news.stop)
        for gone, come in differing:
            self._gap(
                level,
                [index for index in gone if index not in moved_old],
                [index for index in come if index not in moved_new],
                come.start,
                gone.start,
                is_tail=grows and gone.stop == olds.stop and come.stop == news.stop,
            )

    def _run(self, level: Level, run: Run) -> None:
        """Equal content, though call ids and signatures may differ."""
        old, result = self.old, self.result
        was = old.blocks[run.old : run.old + run.length]
        now = self.new.blocks[run.new : run.new + run.length]
        same = common_prefix(was, now)
        result.runs.append(run._replace(length=same))
        fresh = range(max(run.old, result.shared), run.old + same)
        result.akin.update(fresh)
        result.known_end = max(result.known_end, run.new + run.length)
        if level != "messages":
            self.similar_head_tokens += old.layout.edges[run.old + same] - old.layout.edges[run.old]
        for step in range(same, run.length):
            self._pair(level, run.old + step, run.new + step)

    def _moves(self, level: Level, differing: list[tuple[range, range]], end: int) -> tuple[set[int], set[int]]:
        """The blocks that changed places, as their indexes in the old prompt and in the new.

        In the history, the search stops at the first new model turn. Some clients take a reminder out and append it
        again after each turn. That is a block removed and a new one added, so it must not be called `reordered`.
        """
        blocks = self.new.blocks
        if level == "messages":
            end = next((at for at in range(self.result.known_end, end) if opens_turn(blocks, at)), end)
        places = {self.old.blocks[index].content: index for gone, _ in differing for index in gone}
        moves = [
            (places.pop(blocks[index].content), index)
            for _, come in differing
            for index in come
            if index < end and blocks[index].content in places
        ]
        if moves:
            left, came = min(moves)[0], moves[0][1]
            first_gone, first_come = next((gone, come) for gone, come in differing if left in gone or came in come)
            self._note(level, "reordered", first_gone.start, first_come.start)
        for old_index, new_index in moves:
            self._keep(level, old_index, new_index, 1.0)
        return {old_index for old_index, _ in moves}, {new_index for _, new_index in moves}

    def _gap(self, level: Level, gone: list[int], come: list[int], at: int, old_at: int, is_tail: bool) -> None:
        was, now = self.old.blocks, self.new.blocks
        # A call, or a result, with the same id on both sides is one block that has changed.
        answers = {(now[i].form, now[i].call_id): i for i in reversed(come) if now[i].call_id}
        pairs = {i: answers.pop(key) for i in gone if (key := (was[i].form, was[i].call_id)) in answers}
        taken = set(pairs.values())
        gone, come = [i for i in gone if i not in pairs], [i for i in come if i not in taken]
        for old_index, new_index in pairs.items():
            self._pair(level, old_index, new_index)
        # Some agents put their summary in the model's mouth.
        stands_in = not is_tail and len(gone) > len(come) + 1 and all(now[i].form == "text" for i in come)
        turns_left = _has_turn([was[i] for i in gone]) and (stands_in or not _has_turn([now[i] for i in come]))
        paired = 0
        while not turns_left and paired < min(len(gone), len(come)):
            one, other = was[gone[paired]], now[come[paired]]
            if (one.form, one.role, one.name) != (other.form, other.role, other.name):
                break
            paired += 1
            if not self._pair(level, gone[paired - 1], come[paired - 1], is_tail):
                come = come[:paired]  # The histories part ways here.
        gone, come = gone[paired:], come[paired:]
        if is_tail:
            # What follows the next model turn is new, and replaces nothing.
            come = come[: next((n for n, index in enumerate(come) if opens_turn(now, index)), len(come))]
            come = come if turns_left or (gone and was[gone[0]].media) else []
        if gone or come:
            freed = sum(map(self.old.layout.tokens, gone)) - (inserted := sum(map(self.new.layout.tokens, come)))
            kind = _structural_kind([was[i] for i in gone], inserted, is_tail)
            self._note(level, kind, gone[0] if gone else old_at + paired, come[0] if come else at + paired, freed)

    def _pair(self, level: Level, old_index: int, new_index: int, is_tail: bool = False) -> bool:
        """Two versions of one block. False if, with nothing after them in common, they are simply different."""
        was, now = self.old.blocks[old_index], self.new.blocks[new_index]
        if was is now:
            self._keep(level, old_index, new_index, 1.0)
            return True
        if outline_of(was).text == outline_of(now).text:
            self._note(level, "id" if was.call_id != now.call_id else "edited", old_index, new_index, whole_block=True)
            if is_tail and was.content != now.content:
                return False
            self._keep(level, old_index, new_index, 1.0)
            return True
        texts = self._texts(level, was, now)
        freed = self.old.layout.tokens(old_index) - self.new.layout.tokens(new_index)
        for text in texts.changes:
            self._note(level, text.kind, old_index, new_index, freed, text)
            freed = 0  # It is the whole block's, so it counts once.
        shortened = all(text.kind in ("removed", "truncated", "cleared") for text in texts.changes)
        same_call = bool(was.call_id) and was.call_id == now.call_id
        if is_tail and texts.similarity < SAME_BLOCK_SIMILARITY and not shortened:
            return False
        self._keep(
            level, old_index, new_index, 1.0 if level == "messages" and (shortened or same_call) else texts.similarity
        )
        return True

    def _texts(self, level: Level, was: Block, now: Block) -> TextComparison:
        done = self.text_diffs[level]
        if len(done) >= MAX_TEXT_DIFFS:
            return replace(done[-1], changes=[TextChange(done[-1].changes[0].kind)])
        self.result.is_rough = self.compare_texts is likeness
        done.append(self.compare_texts(was, now))
        return done[-1]

    def _keep(self, level: Level, old_index: int, new_index: int, similarity: float) -> None:
        result, tokens = self.result, self.old.layout.tokens(old_index)
        if self.old.blocks[old_index].content != self.new.blocks[new_index].content:
            tokens = min(tokens, self.new.layout.tokens(new_index))
        if level != "messages":
            self.similar_head_tokens += tokens * similarity
        if old_index >= result.shared and similarity >= SAME_BLOCK_SIMILARITY:
            result.akin.add(old_index)
        result.known_end = max(result.known_end, new_index + 1)

    def _note(
        self,
        level: Level,
        kind: Kind,
        old_index: int,
        index: int,
        freed: int = 0,
        text: TextChange | None = None,
        whole_block: bool = False,
    ) -> None:
        old, new = self.old, self.new
        left = text is None and kind in ("removed", "window_rolled")
        side, at = (old, old_index) if left else (new, index)
        block = side.blocks[at] if at < len(side.blocks) else None
        path = side.path(at) + (text.path if text else "")
        if whole_block and block and block.form in ("call", "result"):
            path = path.rpartition(".")[0]  # The id is a sibling of the content.
        chars, old_chars = (text.offset, text.old_offset) if text else (0, 0)
        is_whole_block = text is None
        if text is None and block and old_index < len(old.blocks) and len(self.result.changes) < MAX_TEXT_DIFFS:
            before = "" if kind == "added" else _sample(old.blocks[old_index], kind)
            text = TextChange(kind, before=before, after="" if left else _sample(block, kind) or "")
        offsets = self._tokens_before(new, index, chars), self._tokens_before(old, old_index, old_chars)
        self.result.changes.append(Change(level, kind, path, index, *offsets, text, block, freed, is_whole_block))

    @staticmethod
    def _tokens_before(side: Round, index: int, chars: int) -> int:
        if not chars:
            return side.layout.edges[min(index, len(side.blocks))]
        # A change at the very end of a block is still inside it, and so before a breakpoint on it.
        share = min(1.0, chars / max(1, side.blocks[index].chars))
        return side.layout.edges[index] + int(max(0, side.layout.tokens(index) - 1) * share)


def as_compaction(comparison: Comparison) -> None:
    """Once a compaction is known, all that happened to the history is that one change."""
    old, new = comparison.old, comparison.new
    in_history = [change for change in comparison.changes if change.level == "messages"]
    if in_history:
        freed = old.layout.prompt_tokens - new.layout.prompt_tokens
        path = new.path(in_history[0].index)
        compaction = replace(in_history[0], kind="compacted", path=path, text=None, freed_tokens=freed)
        comparison.changes = [*(change for change in comparison.changes if change.level != "messages"), compaction]


def _sample(block: Block, kind: Kind) -> str | None:
    if block.section == "tools":
        return block.name
    if block.recent is None:
        return None
    return excerpt(block.recent.call_id if kind == "id" else block.recent.text)


def _by_name(tools: list[Block]) -> dict[tuple[str, int], int]:
    seen: Counter[str] = Counter()
    places = {}
    for index, tool in enumerate(tools):
        places[tool.name, seen[tool.name]] = index
        seen[tool.name] += 1
    return places


def _was_appended_again(runs: list[Run], was: list[Block], now: list[Block]) -> bool:
    """The last match lies beyond a new model turn, as a reminder does that is moved to the end each round."""
    last, before = runs[-1], runs[-2] if len(runs) > 1 else Run(0, 0, 0)
    return not _has_turn(was[before.old + before.length :]) and _has_turn(now[before.new + before.length : last.new])


def _has_turn(blocks: list[Block]) -> bool:
    return any(block.role == "assistant" and block.form in ("text", "call") for block in blocks)


def _structural_kind(gone: list[Block], inserted_tokens: int, is_tail: bool) -> Kind:
    if not gone:
        return "added"
    if _has_turn(gone) and any(block.role != "assistant" for block in gone) and not is_tail:
        return "compacted" if inserted_tokens >= SUMMARY_MIN_TOKENS else "window_rolled"
    return "edited" if inserted_tokens and not gone[0].media else "removed"
