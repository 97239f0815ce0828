import json

import pytest

from cachewatch import tags
from cachewatch.config import load_config
from cachewatch.errors import UserError
from cachewatch.recordings.rows import BadRow, from_row
from tests.support.agents import Agent

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_the_header_wins_and_a_bad_tag_costs_only_itself():
    header = " Release = v2 ,team=a=b,no value,bad key=1,,empty=,loud=\x1b[2J"
    found = tags.of_request({tags.HEADER: header}, {"release": "v1", "region": "eu"})
    assert found == {"release": "v2", "region": "eu", "team": "a=b", "loud": "\\x1b[2J"}


def test_tags_are_bounded():
    found = tags.of_request({tags.HEADER: ",".join(f"k{n}={'v' * 500}" for n in range(100))}, {})
    assert (len(found), len(found["k0"])) == (16, 120)


@pytest.mark.parametrize("text", ["release", "release=", "=v2", "a b=c"])
def test_a_tag_that_a_user_mistypes_gets_a_message(text):
    with pytest.raises(UserError, match="tag"):
        tags.parse_tag(text)


@pytest.mark.parametrize("stated", [{"Release": 2}, "release=2"])
def test_a_row_has_tags(stated):
    assert from_row({"url": "https://h/v1/messages", "Tags": stated}, "file", 0).tags == {"release": "2"}
    with pytest.raises(BadRow, match="`tags`"):
        from_row({"url": "https://h/v1/messages", "tags": [1]}, "file", 0)


@pytest.mark.parametrize(("store_user", "user"), [(False, None), (True, "ada@example.com")])
def test_a_record_has_its_ids_and_the_user_only_if_asked(store_user, user):
    agent = Agent.configured("openai-chat", history={"store_user": store_user})
    agent.fields = {"user": "ada@example.com"}
    agent.headers = {"x-session-id": "s1", "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", tags.HEADER: "a=b"}
    audit = agent.send(read=0)
    assert (audit.session, audit.trace_id, audit.user, audit.tags) == ("s1", TRACE, user, {"a": "b"})


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"accepted": [{"finding": "abc", "reason": "x"}]}, "expected the id of a finding"),
        ({"accepted": [{"finding": "0123456789ab", "reason": " "}]}, "say why"),
        ({"accepted": [{"finding": "0123456789ab"}]}, "reason"),
        ({"tags": {"release": 1.10}}, "put it in quotes"),
        ({"metrics": {"tags": ["a b"]}}, "not the key of a tag"),
    ],
)
def test_bad_settings_are_named(settings, problem, tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    with pytest.raises(UserError, match=problem):
        load_config(tmp_path / "config.yaml")
