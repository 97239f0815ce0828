"""The demo's simulated cache behind Anthropic's API and OpenAI's. It adds up the bill, at prices of its own."""

from aiohttp import web

from cachewatch.demo.prompt_cache import PromptCache, count_tokens, prefixes_of
from cachewatch.demo.provider import REPLY, respond
from cachewatch.relay.listener import listen

INPUT_USD_PER_TOKEN = {"claude-sonnet-4-5": 3e-6, "gpt-6-sol": 2e-6}
READ, WRITE, LONG_WRITE = 0.1, 1.25, 2
"""As multiples of the price of input."""


class Provider:
    """Its clock moves on by `pause_s` before each request."""

    def __init__(self, pause_s):
        self.pause_s, self.times, self.input_usd = pause_s, [], 0.0
        self._cache = PromptCache()
        app = web.Application()
        app.router.add_post("/v1/messages", self._messages)
        app.router.add_post("/v1/chat/completions", self._chat)
        self._runner = web.AppRunner(app)

    async def __aenter__(self):
        self.url = await listen(self._runner, "127.0.0.1:0", "")
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def _charge(self, body):
        now = self.pause_s * len(self.times)
        self.times.append(now)
        charge = self._cache.bill(prefixes_of(body), now)
        self._cache.store(charge, now)
        tokens = charge.uncached + READ * charge.read + WRITE * charge.written_5m + LONG_WRITE * charge.written_1h
        self.input_usd += tokens * INPUT_USD_PER_TOKEN[body["model"]]
        return charge

    async def _messages(self, request):
        body = await request.json()
        return await respond(request, body, self._charge(body))

    async def _chat(self, request):
        body = await request.json()
        charge = self._charge(_as_marked_blocks(body))
        usage = {
            "prompt_tokens": charge.uncached + charge.read + charge.written_5m,
            "prompt_tokens_details": {"cached_tokens": charge.read, "cache_write_tokens": charge.written_5m},
            "completion_tokens": count_tokens(REPLY),
        }
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": REPLY}}
        return web.json_response(
            {"object": "chat.completion", "model": body["model"], "choices": [choice], "usage": usage}
        )


def _as_marked_blocks(body):
    """GPT-6 writes at each explicit marker, and in implicit mode at the developer message and the newest one."""
    is_implicit = body.get("prompt_cache_options", {}).get("mode", "implicit") == "implicit"
    messages = []
    for message in body["messages"]:
        content = message["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        marked = ["prompt_cache_breakpoint" in part for part in parts]
        if is_implicit and (message["role"] == "developer" or message is body["messages"][-1]):
            marked[-1] = True
        blocks = [
            {"text": part["text"], "cache_control": {"type": "ephemeral"} if is_marked else None}
            for part, is_marked in zip(parts, marked, strict=True)
        ]
        messages.append({"role": message["role"], "content": blocks})
    return {"model": body["model"], "messages": messages}
