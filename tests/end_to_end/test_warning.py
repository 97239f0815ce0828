"""The main job, through the real process, against a provider with a working cache."""

from tests.support.served import RULES, prompt, serve


async def test_a_clock_in_the_system_prompt_brings_one_warning_that_names_its_line(provider, tmp_path):
    async with serve(provider.url, tmp_path) as served:
        for number in range(1, 8):
            clocked = f"You review code.\nBe brief.\nCurrent time: 2026-03-01T10:00:{number:02}Z\n{RULES}"
            await served.ask(prompt("review", clocked, number, stream=True), [("x-cachewatch-app", "broken")])
            steady = f"You plan trips.\n{RULES.replace('claim', 'route')}"
            await served.ask(prompt("plan", steady, number), [("x-cachewatch-app", "healthy")])
        await served.wait_for("request", count=14)
        [warning] = served.events("cache_read_zero")
        expected = {"level": "warning", "app": "broken", "cause": "system_changed", "kind": "timestamp", "line": 3}
        assert expected.items() <= warning.items()
        assert warning["requests"] == 3
        assert warning["lost_usd"] > 0
        assert warning["fix"]
        assert await served.metric("cache_misses_total", app="broken", kind="timestamp") == 6
        assert await served.metric("cache_misses_total", app="healthy") == 0


async def test_a_restart_in_mid_conversation_raises_no_alarm(provider, tmp_path):
    verdicts = []
    for rounds in ((1, 2), (3, 4, 5, 6)):
        async with serve(provider.url, tmp_path) as served:
            for number in rounds:
                await served.ask(prompt("plan", RULES, number))
            assert await served.stop() == 0
        verdicts += [event["verdict"] for event in served.events("request")]
        assert served.events("cache_read_zero", "history_problem") == []
    assert verdicts == ["cold", *["hit"] * 5]
