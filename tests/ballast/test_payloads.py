import json
import random

import pytest

from tests.support.agents import APIS, Agent, prose

TEXT = prose("payload", 120)
ROWS = [{"id": n, "name": prose(n, 1)[:20], "tags": [{"k": n % 7}], "ok": True} for n in range(100)]
CJK = "".join(chr(0x4E00 + n) for n in random.Random(1).choices(range(400), k=1500))


def shares(output, api="anthropic"):
    agent = Agent(api).warmed(0)
    audit = agent.work(output=output).send()
    total = audit.sections["tool_results"].total
    return {kind: amount.tokens / total for kind, amount in audit.ballast.items() if kind != "unused_tools"}


@pytest.mark.parametrize("api", APIS)
def test_half_of_a_result_that_holds_its_payload_twice_is_ballast(api):
    assert shares(f"{TEXT}\n{json.dumps({'result': TEXT})}", api) == {"repeated_payload": pytest.approx(0.5, abs=0.06)}


@pytest.mark.parametrize("payload", [ROWS, CJK], ids=["indented", "escaped"])
def test_the_two_copies_may_be_spelt_differently(payload):
    content = [{"type": "text", "text": json.dumps(payload, indent=2)}]
    result = json.dumps({"content": content, "structuredContent": payload}, ensure_ascii=False)
    assert shares(result)["repeated_payload"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    "output",
    [
        json.dumps(ROWS, indent=4),
        f"Result:\n```json\n{json.dumps(ROWS, indent=4)}\n```\n(100 rows)",
        repr(CJK.encode()),
        CJK.encode("ascii", "xmlcharrefreplace").decode(),
        json.dumps(CJK),
        f"Found: {json.dumps(CJK)}",
        json.dumps(json.dumps(json.dumps(ROWS))),
    ],
    ids=["indented", "fenced", "bytes", "entities", "escaped", "escaped in prose", "encoded three times"],
)
def test_what_serialization_adds_is_ballast(output):
    found = shares(output)
    assert list(found) == ["serialization"]
    assert 0.2 < found["serialization"] < 0.9


PLAIN = {
    "text": TEXT,
    "CJK": CJK,
    "quoted text": json.dumps(TEXT),
    "compact JSON": json.dumps(ROWS, separators=(",", ":")),
    "default JSON": json.dumps(ROWS),
    "deep brackets": "[" * 5000 + TEXT,
    "zeros": "\n".join(",".join("0" * 200) for _ in range(40)),
    "paths": "\n".join(f"packages/{prose(n, 1).replace(' ', '/')[:-1]}/index{n}" for n in range(60)),
    "component": "<template>" + "".join(f'<div class="a{n}"><p>{n}</p></div>\n' for n in range(200)) + "</template>",
}


@pytest.mark.parametrize("output", PLAIN.values(), ids=list(PLAIN))
def test_a_plain_result_has_no_ballast(output):
    assert shares(output) == {}


@pytest.mark.parametrize(("heading", "is_superseded"), [("On branch main\n", True), ("", False)])
def test_a_call_without_arguments_replaces_only_a_result_like_its_own(heading, is_superseded):
    agent = Agent().warmed(0)
    for number in range(2):
        agent.work(output=heading + prose(number, 20)).history[-2].text = "{}"
    assert ("superseded" in agent.send().ballast) == is_superseded
