from cachewatch.summary.excerpts import MAX_CHARS, Excerpts
from tests.support.audits import culprit, miss


def test_the_oldest_excerpts_are_forgotten_first_but_a_rare_finding_keeps_its_own():
    excerpts = Excerpts()
    rare = miss(culprit(finding="rare", before="a", after="b"))
    frequent = [miss(culprit(before="x" * (MAX_CHARS // 10), after=str(n))) for n in range(20)]
    for audit in (rare, *frequent):
        excerpts.observe(audit)
    assert excerpts.of_request(frequent[0].id) == ()
    assert excerpts.of_request(frequent[-1].id)[0].after == "19"
    assert excerpts.of_finding("default", "rare").after == "b"


def test_a_deliberate_break_lends_no_text_to_a_loss_at_the_same_place():
    excerpts = Excerpts()
    excerpts.observe(miss(culprit(finding="same", after="lost")))
    excerpts.observe(miss(culprit(finding="same", after="meant", deliberate=True)))
    assert [excerpts.of_finding("default", "same", meant).after for meant in (False, True)] == ["lost", "meant"]
