"""Scores the search on f-strings that other people wrote: `python -m tests.source.foreign FOLDER...`

Python's own parser says what each f-string would send, and on which lines it stands. One field gets a clock and the
others get a word. Each is also looked for in the next folder, where any answer is wrong.
"""

import ast
import random
import sys
import time
from pathlib import Path

from cachewatch.records import Culprit, Passage
from cachewatch.source.finder import SourceFinder

SAMPLE = 60
MIN_WORDS = 12


def cases(folder):
    rng = random.Random(0)
    for path in sorted(folder.rglob("*.py")):
        tree = ast.parse(path.read_bytes())
        # The search passes over messages of errors and logs on purpose, so only values that are kept count.
        for statement in ast.walk(tree):
            node = statement.value if isinstance(statement, ast.Assign | ast.AugAssign | ast.Return) else None
            if not isinstance(node, ast.JoinedStr):
                continue
            fields = [at for at, part in enumerate(node.values) if isinstance(part, ast.FormattedValue)]
            pieces = ["zebra" if at in fields else part.value for at, part in enumerate(node.values)]
            if fields and len("".join(pieces).split()) >= MIN_WORDS:
                clock = rng.choice(fields)
                pieces[clock] = "2026-03-01 10:15:07"
                passage = Passage("".join(pieces), len("".join(pieces[:clock])))
                yield path.relative_to(folder).as_posix(), range(node.lineno, node.end_lineno + 1), passage


def main(folders):
    for folder, other in zip(folders, [*folders[1:], folders[0]], strict=True):
        every = list(cases(folder))
        sample = random.Random(0).sample(every, min(SAMPLE, len(every)))
        right = wrong = astray = slowest_s = 0
        for name, lines, passage in sample:
            culprit = Culprit("system_changed", "timestamp", passage=passage)
            started = time.monotonic()
            [found], notes = SourceFinder(folder).locate([culprit])
            slowest_s = max(slowest_s, time.monotonic() - started)
            is_right = found is not None and found.file == name and found.line in lines
            right += is_right
            wrong += found is not None and not is_right
            astray += SourceFinder(other).locate([culprit]).sources != [None]
            if not is_right:
                print(f"  {name}:{lines.start} gave {found}", *notes)
        print(f"{folder.name}: {len(sample)} asked, {right} right, {wrong} wrong, {astray} found in {other.name}")
        print(f"  the slowest search took {slowest_s:.2f} s")


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
