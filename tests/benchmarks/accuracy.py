"""The error of the token estimate before scaling, by model family: python -m tests.benchmarks.accuracy FILE..."""

import statistics
import sys
from collections import defaultdict

from cachewatch.apis.request import ParseMemory
from cachewatch.audit.auditor import Auditor
from cachewatch.audit.reading import read_exchange
from cachewatch.recordings.reader import read
from cachewatch.tokens.estimate import text_counts
from cachewatch.tokens.families import family_of

LIMIT = 2**26
MIN_TOKENS = 1000


def errors(paths):
    """(ours, plain tiktoken's) by family, for prompts whose whole content is text in the request."""
    auditor, cache, found = Auditor(), ParseMemory(), defaultdict(list)
    for exchange in (exchange for path in paths for exchange in read(str(path), LIMIT)):
        audit = auditor.audit(exchange)
        if not audit.usage or audit.usage.input_total <= MIN_TOKENS:
            continue
        reading = read_exchange(exchange, cache, LIMIT)
        prompt, blocks = reading.prompt, [slot.block for slot in reading.prompt.slots]
        is_hidden = reading.reply.usage.summed or prompt.has_unseen or prompt.continues
        if not is_hidden and not any(block.form in ("media", "builtin", "summary") for block in blocks):
            guesses = audit.estimated_input_tokens, sum(text_counts(block).tokens for block in blocks)
            pair = tuple(abs(guess / audit.usage.input_total - 1) for guess in guesses)
            found[family_of(audit.model).name].append(pair)
            found["all"].append(pair)
    return found


def median_and_p90(values):
    ordered = sorted(values)
    return statistics.median(ordered), ordered[int(len(ordered) * 0.9)]


if __name__ == "__main__":
    print(
        "| Family | Prompts | Median | p90 | Plain tiktoken, median | Plain tiktoken, p90 |\n|---|--:|--:|--:|--:|--:|"
    )
    for family, pairs in sorted(errors(sys.argv[1:]).items(), key=lambda item: -len(item[1])):
        figures = [figure for column in zip(*pairs, strict=True) for figure in median_and_p90(column)]
        print(f"| {family} | {len(pairs)} | " + " | ".join(f"{figure:.1%}" for figure in figures) + " |")
