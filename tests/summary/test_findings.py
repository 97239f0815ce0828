import pytest

from cachewatch.records import CacheReport, ProviderDiagnosis
from cachewatch.summary.findings import title_of
from cachewatch.vocabulary import CAUSES, KINDS
from tests.support.audits import MIDNIGHT, audit, compaction, culprit, miss, summary_of, too_short


def test_one_culprit_across_conversations_is_one_finding_described_by_its_latest_occurrence():
    latest = miss(culprit(line=14), conversation="b", time=MIDNIGHT + 60)
    [finding] = summary_of(miss(conversation="a"), latest, miss(conversation="a", time=MIDNIGHT + 5)).findings
    assert (finding.cost.usd, finding.cost.tokens, finding.reach) == (0.09, 27_000, "3 requests in 2 conversations")
    assert (finding.first_seen.timestamp(), finding.last_seen.timestamp()) == (MIDNIGHT, MIDNIGHT + 60)
    assert (finding.place, finding.latest.request, finding.fix) == (
        "system[0].text, line 14",
        latest.id,
        "Freeze the clock.",
    )


def test_apps_have_findings_of_their_own():
    assert [it.app for it in summary_of(miss(app="a"), miss(app="b"), miss(app="b")).findings] == ["b", "a"]


def test_losses_rank_by_dollars_ahead_of_compactions_and_notes():
    audits = too_short(), miss(compaction(lost_usd=9.0)), miss(), miss(culprit("expired", None, lost_usd=1.0))
    assert [(it.nature, it.cause) for it in summary_of(*audits).findings] == [
        ("loss", "expired"),
        ("loss", "system_changed"),
        ("deliberate", "history_changed"),
        ("note", "below_minimum"),
    ]


def test_a_short_prompt_says_how_many_tokens_are_missing():
    assert summary_of(too_short()).findings[0].remarks == ["124 tokens short of the model's minimum."]


@pytest.mark.parametrize(("hits", "net", "verdict"), [(1, 0.2, "would have paid"), (5, -0.2, "would not have paid")])
def test_the_longer_lifetime_is_judged_on_all_requests_of_that_app_and_model(hits, net, verdict):
    dearer = CacheReport("hit", longer_lifetime_usd=-0.1)
    [finding] = summary_of(
        miss(culprit("expired", None), cache={"longer_lifetime_usd": 0.3}),
        *(audit(cache=dearer, conversation="c2") for _ in range(hits)),
        audit(cache=dearer, app="another"),
        audit(cache=dearer, model="another"),
    ).findings
    assert finding.longer_lifetime_usd == net
    assert verdict in finding.remarks[0]


def test_nothing_is_said_of_a_longer_lifetime_where_the_provider_has_none():
    assert summary_of(miss(culprit("expired", None))).findings[0].remarks == []


def test_the_providers_diagnosis_stands_beside_ours():
    [finding] = summary_of(miss(cache={"provider_diagnosis": ProviderDiagnosis("tools_changed")}), miss()).findings
    assert (finding.cause, finding.provider_diagnoses) == ("system_changed", ("tools_changed",))


def test_every_cause_and_kind_has_a_title():
    assert all(title_of(culprit(cause, kind)) for cause in CAUSES for kind in (None, *KINDS))
