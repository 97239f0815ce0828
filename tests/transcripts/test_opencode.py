import json
import sqlite3
from contextlib import closing

import pytest

from cachewatch.transcripts.format import EarlierScan
from cachewatch.transcripts.formats import recognise
from cachewatch.transcripts.opencode import connect
from tests.support.reports import report_of, savings
from tests.support.transcripts import START, TIERS_LISTED_S, audited, counts, opencode_reply, outcomes, skipped

COMPACTION = {"info": {"id": "msg_0010", "role": "user"}, "parts": [{"type": "compaction", "auto": True}]}
MESSAGES = [
    opencode_reply(0, 9000, 0),
    opencode_reply(5, 9900, 9000),
    COMPACTION,
    opencode_reply(11, 3000, 0, summary=True),
    opencode_reply(15, 8900, 8000),
]


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "opencode.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; CREATE TABLE account (token);"
            "CREATE TABLE session (id, parent_id, directory, time_created);"
            "CREATE TABLE message (id, session_id, time_created, time_updated, data);"
            "CREATE TABLE part (id INTEGER PRIMARY KEY, message_id, session_id, data);"
            "INSERT INTO session VALUES ('ses_1', NULL, '/home/ada/shop', 0)"
        )
        for number, message in enumerate(MESSAGES):
            add(db, message, number)
    return path


def add(db, message, number, session="ses_1"):
    info, time = message["info"], START * 1000 + number
    db.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (info["id"], session, time, time, json.dumps(info)))
    for part in message["parts"]:
        db.execute("INSERT INTO part VALUES (NULL, ?, ?, ?)", (info["id"], session, json.dumps(part)))


def test_the_database_and_an_export_tell_the_same(database, tmp_path):
    export = tmp_path / "export.json"
    export.write_text(json.dumps({"info": {"id": "ses_1"}, "messages": MESSAGES}))
    audits = audited(database)
    assert counts(audits) == [(9000, 0, 35), (9900, 9000, 35), (3000, 0, 35), (8900, 8000, 35)]
    assert outcomes(audits) == outcomes(audited(export)) == ["cold", "hit", "cold", "compacted"]
    assert [audit.id for audit in audited(export, database)] == [audit.id for audit in audits]


def test_nothing_is_left_beside_the_database(database, tmp_path):
    audited(database)
    assert list(tmp_path.iterdir()) == [database]


def test_what_a_running_client_has_only_in_its_log_is_read(database):
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        add(db, opencode_reply(20, 9500, 8900), 20)
        assert len(audited(database)) == 5


def test_a_table_of_credentials_cannot_be_read(database):
    with closing(connect(database)) as db, pytest.raises(sqlite3.DatabaseError, match="prohibited"):
        db.execute("SELECT token FROM account")


def test_another_database_is_no_transcript(tmp_path):
    with closing(sqlite3.connect(tmp_path / "other.db")) as db:
        db.execute("CREATE TABLE session (id)")
    assert recognise(tmp_path / "other.db") is None


def test_reasoning_that_the_output_already_holds_is_not_added(tmp_path):
    message = opencode_reply(0, 9000, 0)
    message["info"]["tokens"]["total"] = 9030
    assert counts(exported(tmp_path, [message])) == [(9000, 0, 30)]


def test_a_fork_does_not_count_its_copies(database, tmp_path):
    began = (START + 100) * 1000
    copies = [message | {"info": message["info"] | {"id": f"msg_copy_{n}"}} for n, message in enumerate(MESSAGES)]
    messages = [*copies, opencode_reply(101, 9500, 8900)]
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("INSERT INTO session VALUES ('ses_2', NULL, '/home/ada/shop', ?)", (began,))
        for number, message in enumerate(messages):
            add(db, message, number, "ses_2")
    export = tmp_path / "export.json"
    export.write_text(json.dumps({"info": {"id": "ses_2", "time": {"created": began}}, "messages": messages}))
    assert counts(audited(database))[4:] == counts(audited(export)) == [(9500, 8900, 35)]
    assert skipped(export) == {"copied by a fork, and not counted again": 4}


def exported(tmp_path, messages):
    path = tmp_path / "export.json"
    path.write_text(json.dumps({"info": {"id": "ses_1"}, "messages": messages}))
    return audited(path)


def test_another_variant_explains_a_miss(tmp_path):
    messages = [opencode_reply(0, 9000, 0, variant="high"), opencode_reply(5, 9900, 0, variant="max")]
    assert outcomes(exported(tmp_path, messages)) == ["cold", "parameter_changed"]


@pytest.mark.parametrize(
    ("provider", "model", "expected"),
    [
        ("local", "qwen3-coder:30b", ["unknown", "unknown"]),
        ("local", "deepseek-chat", ["unknown", "unknown"]),
        ("local", "gpt-5.5", ["cold", "unexplained"]),
        ("deepseek", "deepseek-chat", ["cold", "unexplained"]),
    ],
)
def test_zeros_are_no_miss_where_the_server_may_have_told_nothing(tmp_path, provider, model, expected):
    def reply(at_s, size):
        tokens = {"input": size, "output": 30, "cache": {"read": 0, "write": 0}}
        return opencode_reply(at_s, size, 0, providerID=provider, modelID=model, tokens=tokens)

    assert outcomes(exported(tmp_path, [reply(0, 9000), reply(5, 9900)])) == expected


def test_a_later_scan_passes_over_an_old_session_only_if_it_was_counted(database):
    def calls_read(counted):
        earlier = EarlierScan(START + 86_400, counted.__contains__)
        return [entry.call.key for entry in recognise(database).format.read(database, earlier).entries]

    assert len(calls_read(counted=[])) == 4
    assert calls_read(counted=calls_read(counted=[])) == []


def test_a_pruned_result_explains_the_miss_of_the_first_call_after_it(tmp_path):
    sizes = [(0, 9000, 0), (5, 9900, 9000), (10, 10_800, 9900), (15, 11_700, 10_800), (20, 11_710, 9000)]
    messages = [opencode_reply(*each) for each in sizes]
    messages[0]["parts"][0]["state"]["time"] = {"compacted": (START + 17) * 1000}
    audits = exported(tmp_path, messages)
    assert outcomes(audits) == ["cold", "hit", "hit", "hit", "history_changed"]
    assert '"prune": false' in audits[-1].cache.causes[0].fix


def billed_usd(sizes):
    return sum(0.3 * read + 3.75 * (size - read) for _, size, read in sizes) / 1e6


@pytest.mark.parametrize(("later_rounds", "pays"), [(3, True), (120, False)])
def test_the_advice_not_to_prune_is_priced_and_given_only_if_it_pays(tmp_path, later_rounds, pays):
    rounds, freed = range(12 + later_rounds), 2 * 890
    whole = [(5 * n, 9000 + 900 * n, n and 8100 + 900 * n) for n in rounds]
    pruned = [*whole[:12], (60, whole[12][1] - freed, 9000)]
    pruned += [(at_s, size - freed, read - freed) for at_s, size, read in whole[13:]]
    messages = [opencode_reply(*each) for each in pruned]
    for message in messages[:2]:
        message["parts"][0]["state"]["time"] = {"compacted": (START + 57) * 1000}
    report = report_of(exported(tmp_path, messages))
    [finding] = report.summary.findings_of("loss")
    assert savings(report)["keep_history"] == pytest.approx(billed_usd(pruned) - billed_usd(whole), rel=0.1)
    assert ('"prune": false' in finding.fix) == pays


def test_reasoning_without_text_is_sized_by_its_usage_so_that_dropping_it_is_no_compaction(tmp_path):
    def reply(at_s, size, read):
        tokens = {"input": size - read, "output": 30, "reasoning": 4000, "cache": {"read": read, "write": 0}}
        message = opencode_reply(at_s, size, read, providerID="openai", modelID="gpt-5.2", tokens=tokens)
        return message | {"parts": [{"type": "reasoning", "text": ""}, *message["parts"]]}

    question = {"info": {"id": "msg_0007", "role": "user"}, "parts": [{"type": "text", "text": "And now?"}]}
    messages = [reply(0, 8960, 0), reply(5, 13_760, 8960), question, reply(10, 10_570, 8960)]
    assert outcomes(exported(tmp_path, messages)) == ["cold", "hit", "history_changed"]


@pytest.mark.parametrize(
    ("provider", "model", "ending", "factor"),
    [
        ("openai", "gpt-5.4", "fast", 2),
        ("openai", "gpt-5.4-mini", "flex", 0.5),
        ("anthropic", "claude-opus-5-5", "fast", 2),
    ],
)
def test_a_mode_that_is_listed_as_a_model_is_that_model_at_another_price(tmp_path, provider, model, ending, factor):
    names = model, f"{model}-{ending}"
    replies = [
        opencode_reply(TIERS_LISTED_S + n, 9000, 0, providerID=provider, modelID=it) for n, it in enumerate(names)
    ]
    usual, in_mode = exported(tmp_path, replies)
    assert (in_mode.model, in_mode.cost_usd) == (model, pytest.approx(factor * usual.cost_usd))
