"""A finding's life and a request's tags, through the real process."""

import json

from tests.support.receiver import webhook_receiver
from tests.support.served import RULES, prompt, serve


async def test_a_finding_is_fixed_across_a_restart_and_warns_when_it_returns(provider, tmp_path):
    async def run(served, release, rounds, has_clock):
        for number in range(1, rounds + 1):
            system = f"Built on 2020-01-0{release}T10:{number:02}:00Z\n{RULES}" if has_clock else RULES
            await served.ask(prompt(f"task {release}", system, number), [("X-Cachewatch-Tags", f"release=v{release}")])

    async with serve(provider.url, tmp_path) as served:
        await run(served, 1, 3, has_clock=True)
        assert await served.stop() == 0
    recording = tmp_path / "traffic.jsonl"
    async with (
        webhook_receiver() as receiver,
        serve(provider.url, tmp_path, "--record", recording, warnings__webhook_url=f"{receiver.url}/hook") as served,
    ):
        await run(served, 2, 11, has_clock=False)
        [fixed] = await served.wait_for("finding_fixed")
        await run(served, 3, 2, has_clock=True)
        [reopened] = await served.wait_for("finding_reopened")
        assert await served.stop() == 0
    assert (reopened["level"], reopened["finding"]) == ("warning", fixed["finding"])
    assert [f"finding {fixed['finding']}" in post["text"] for post in receiver.posts["hook"]] == [True]
    assert json.loads(recording.read_text().splitlines()[0])["tags"] == {"release": "v2"}
