from hypothesis import given, settings
from hypothesis import strategies as st

from cachewatch.apis.blocks import Part
from cachewatch.apis.pool import BlockPool
from cachewatch.conversations.sequences import common_prefix, equal_runs, gaps
from cachewatch.conversations.text_changes import compare_texts

SHORT = st.text("abcdef", max_size=14)
LINES = st.lists(st.sampled_from(["", " ", "a", "b c", "9:41", "9:42", "{}", "id=3", "x" * 40]), max_size=8).map(
    "\n".join
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(SHORT, SHORT, st.booleans())
def test_runs_and_gaps_rebuild_the_new_sequence(old, new, grows):
    runs = equal_runs(old, new, grows)
    pieces = [(run.new, old[run.old : run.old + run.length]) for run in runs]
    pieces += [(come.start, new[come.start : come.stop]) for _, come in gaps(runs, len(old), len(new))]
    assert "".join(text for _, text in sorted(pieces)) == new
    assert common_prefix(old, new) == max(n for n in range(len(old) + 1) if new.startswith(old[:n]))


@settings(derandomize=True, max_examples=500, deadline=None)
@given(LINES, LINES, st.sampled_from(["text", "result"]))
def test_different_texts_always_have_a_change_inside_the_new_one(old, new, form):
    pool = BlockPool()
    was, now = (pool.intern(Part(form, "user", text, ""), False) for text in (old, new + "!" * (old == new)))
    changes = compare_texts(was, now).changes
    assert changes
    assert all(0 <= change.offset <= len(new) + 1 and 1 <= change.line <= new.count("\n") + 1 for change in changes)
