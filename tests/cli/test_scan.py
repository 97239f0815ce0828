import json
import time
from contextlib import closing
from functools import partial

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from cachewatch.cli.main import main
from cachewatch.config import History
from cachewatch.history import database, retention
from cachewatch.history.reader import Selection, read_history
from cachewatch.transcripts import formats
from tests.support import transcripts as make
from tests.support.audits import stored
from tests.support.transcripts import SECRET, START, ClaudeSession, write


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_DATA_HOME", "OPENCODE_DB"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def file(home):
    return home / ".claude/projects/-home-ada-shop/s1.jsonl"


@pytest.fixture
def scan(home, data):
    return lambda *more: CliRunner().invoke(main, ["scan", "--data-dir", str(data), *map(str, more)])


@pytest.fixture
def report(scan):
    def scanned(*more):
        result = scan("--format", "json", *more)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return scanned


@pytest.fixture
def opened_files(monkeypatch):
    names, opened = [], formats.opened
    monkeypatch.setattr(formats, "opened", lambda path: names.append(path.name) or opened(path))
    return names


def calls(report):
    return report["billed"]["spend"]["requests"]


def rounds(data):
    with read_history(data / database.FILE_NAME) as reader:
        return reader.latest_requests(Selection(), 100)[::-1]


def two_turns():
    session = ClaudeSession()
    session.turn(9000, 0)
    session.turn(9100, 9000)
    return session


def test_it_finds_each_client_and_says_what_is_not_recorded(home, file, report, data):
    write(file, two_turns().rows)
    write(home / ".codex/sessions/2026/01/01/rollout-1.jsonl", make.codex_turn(0, "03", 9000, 0))
    write(home / ".gemini/tmp/shop/chats/session-1.jsonl", [make.gemini_header(), *make.gemini_turn(0, 9000, 0)])
    notes = " ".join(report()["notes"])
    assert sorted(audit.app for audit in rounds(data)) == ["claude-code", "claude-code", "codex", "gemini-cli"]
    assert (notes.count("does not record"), "subscription" in notes) == (3, True)


def test_a_second_scan_opens_nothing_and_reports_the_same(file, report, opened_files):
    session = two_turns()
    session.turn(9200, 0, pause_s=900)
    write(file, [*session.rows, "a bad row"])
    first = report()
    assert "Claude Code: 1 row could not be read." in first["notes"]
    assert (report(), opened_files) == (first, ["s1.jsonl"])


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_conversation_that_has_grown_is_carried_on(file, report, data, is_recorded):
    session = ClaudeSession()
    for size, read, pause_s in ((4000, 0, 0), (4030, 4000, 0), (4060, 0, 900)):
        session.at_s += pause_s
        if is_recorded:
            session.recorded_turn(size, read, make.policy("10:00"))
        else:
            session.turn(size, read)
        write(file, session.rows)
        replayed = report()["what_if"]["rounds"]
    assert [audit.round for audit in rounds(data)] == [1, 2, 3]
    assert (make.outcomes(rounds(data)), replayed) == (["cold", "hit", "expired"], 3)


def test_a_reply_that_is_being_written_waits_for_the_next_scan(file, report):
    session = two_turns()
    session.at_s = int(time.time()) - START
    session.turn(9200, 9100, output=1, message={"stop_reason": None})
    write(file, session.rows)
    assert calls(report()) == 2
    session.reply(9200, 9100, output=500)
    write(file, session.rows)
    assert report()["billed"]["output_tokens"] == 540


def test_a_copy_of_a_file_adds_nothing(file, report, tmp_path):
    rows = two_turns().rows
    assert calls(report(write(file, rows))) == calls(report(write(tmp_path / "copy.txt", rows))) == 2


def test_what_the_relay_saw_is_not_counted_again_with_or_without_an_id(home, file, report, data):
    gemini = write(home / ".gemini/tmp/shop/chats/s.jsonl", [make.gemini_header(), *make.gemini_turn(0, 7000, 0)])
    first, _ = make.audited(write(file, two_turns().rows))
    (unnamed,) = make.audited(gemini)
    named = replace(unnamed, reply_id="only the relay has it", time=unnamed.time - 30)
    stored(data, [replace(audit, via="relay", id=f"relay {audit.id}") for audit in (first, named)])
    assert calls(report()) == 3


def test_what_retention_has_removed_comes_back_once(file, report, data):
    session = two_turns()
    session.turn(9200, 0, pause_s=5 * 86_400)
    write(file, session.rows)
    before = report()["billed"]["spend"]
    with closing(database.open_for_writing(data / database.FILE_NAME)) as db:
        retention.prune(db, History(max_age_days=2), START + session.at_s)
    assert len(rounds(data)) == 1
    assert report()["billed"]["spend"] == before
    session.turn(9300, 9200)
    write(file, session.rows)
    report()
    assert [(it.round, it.conversation) for it in rounds(data)] == [
        (n, rounds(data)[0].conversation) for n in (1, 2, 3, 4)
    ]


def test_no_text_and_no_path_is_stored_or_logged(home, file, scan, data):
    session = two_turns()
    session.recorded_turn(4000, 0, make.policy("10:00"))
    session.recorded_turn(4030, 0, make.policy("10:07"))
    write(file, [*session.rows, SECRET, {"type": SECRET}])
    write(home / "codex.jsonl", make.codex_turn(0, "03", 9000, 0) + make.codex_turn(9, "04", 9900, 0))
    write(home / "gemini.jsonl", [make.gemini_header(), *make.gemini_turn(0, 9000, 0), *make.gemini_turn(5, 9100, 0)])
    write(home / "export.json", [{"info": {"id": "ses_1"}, "messages": [make.opencode_reply(0, 9000, 0)]}])
    result = scan(home, "--format", "json")
    assert "10:07" in result.stdout
    assert len(rounds(data)) == 9
    kept = b"".join(path.read_bytes() for path in data.iterdir()).decode("latin-1") + repr(rounds(data))
    for private in (SECRET, "10:07", "ada"):
        assert private not in result.stderr
    for private in (SECRET, "2020-01-01T10:07", "home/ada", "home-ada"):
        assert private not in kept + scan(home, "--format", "json").stdout


def test_credential_files_are_never_opened(home, file, scan, opened_files):
    write(file, two_turns().rows)
    for name in (".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json", ".claude.json"):
        write(home / name, [{"token": "x"}])
    (file.parent / "link.jsonl").symlink_to(home / ".codex/auth.json")
    assert scan(home).exit_code == 0
    assert scan(home / ".codex/auth.json").exit_code == 2
    assert opened_files == ["s1.jsonl"]


def test_the_gate_and_the_period(file, scan, report):
    session = two_turns()
    session.turn(9200, 0, pause_s=2 * 86_400)
    write(file, session.rows)
    assert [scan("--fail-on", cause).exit_code for cause in ("expired", "model_changed")] == [1, 0]
    assert calls(report("--since", make.stamp(86_400))) == 1


def test_nothing_to_scan_is_an_error_that_says_what_to_do(scan, tmp_path):
    other = write(tmp_path / "other.jsonl", [{"url": "x"}])
    for more, words in (((), "name the files"), ((other,), "cachewatch audit"), ((tmp_path / "gone",), "no file")):
        result = scan(*more)
        assert (result.exit_code, words in result.stderr) == (2, True)


def test_audit_takes_the_same_files(file):
    result = CliRunner().invoke(main, ["audit", str(write(file, two_turns().rows)), "--format", "jsonl"])
    assert [(row["seq"], row["cache"]["verdict"]) for row in map(json.loads, result.stdout.splitlines())] == [
        (2, "cold"),
        (4, "hit"),
    ]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_session_is_carried_on_after_its_folder_has_moved(tmp_path, report, is_recorded):
    session = ClaudeSession()
    turn = partial(session.recorded_turn, system=make.policy("10:00")) if is_recorded else session.turn
    turn(9000, 0)
    turn(9100, 9000)
    report(write(tmp_path / "before/s1.jsonl", session.rows))
    session.at_s += 400
    turn(9200, 0)
    scanned = report(write(tmp_path / "after/s1.jsonl", session.rows))
    assert (calls(scanned), scanned["billed"]["lost"]["tokens"]) == (3, pytest.approx(9100, abs=2))


def test_a_long_reply_that_still_grows_waits_for_the_next_scan(file, report):
    session = two_turns()
    session.at_s = time.time() - START - 700
    session.say()
    session.at_s += 690
    session.reply(9200, 0, output=8, message={"stop_reason": None})
    write(file, session.rows)
    assert calls(report()) == 2
    session.reply(9200, 0, output=40_000)
    write(file, session.rows)
    assert report()["billed"]["output_tokens"] == 40_040
