"""One server that answers for every provider and gateway, and notes where each prompt arrived."""

import json

from aiohttp import web

NOTED_HEADERS = ("x-openai-account-routing-override", "x-claude-code-request-class")
KEY_HEADERS = ("x-api-key", "x-goog-api-key", "authorization")


class StandIn:
    def __init__(self, workspace=None):
        self.prompts, self.others = [], []
        self._workspace = workspace or {}
        self.app = web.Application(client_max_size=2**24)
        self.app.router.add_route("*", "/{path:.*}", self._answer)

    async def _answer(self, request):
        path = request.path
        if request.headers.get("upgrade"):
            return web.Response(status=426)
        if path.endswith("/accounts/check"):
            anywhere = {"workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
            return web.json_response({"accounts": [{"id": "account"} | anywhere | self._workspace]})
        ending = next((ending for ending in REPLIES if path.endswith(ending)), None)
        if request.method != "POST" or ending is None:
            self.others.append(request.host + path)
            return web.json_response({}, status=404)
        body = await request.read()
        self.prompts.append(
            {
                "url": request.host + path,
                "key": next((request.headers[name] for name in KEY_HEADERS if name in request.headers), None),
                "headers": {name: request.headers[name] for name in NOTED_HEADERS if name in request.headers},
                "from": request.remote,
                "certificate": bool(request.get_extra_info("peercert")),
            }
        )
        whole, events = REPLIES[ending]
        if ending != ":streamGenerateContent" and b'"stream":true' not in body.replace(b" ", b""):
            return web.json_response(whole)
        return web.Response(text="".join(map(_framed, events)), content_type="text/event-stream")


def _framed(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


_USAGE = {"input_tokens": 2000, "output_tokens": 1}
_MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "usage": _USAGE}
_TEXT = {"type": "output_text", "text": "done", "annotations": []}
_ITEM = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": [_TEXT]}
_RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "created_at": 1,
    "model": "gpt-5",
    "status": "completed",
    "output": [_ITEM],
    "usage": _USAGE | {"total_tokens": 2001},
}
_CHAT = {"id": "chat_1", "model": "gpt-5", "usage": {"prompt_tokens": 2000, "completion_tokens": 1}}
_CHOICE = {"index": 0, "finish_reason": "stop"}
_SAID = {"role": "assistant", "content": "done"}
_GEMINI = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "done"}]}, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 2000, "candidatesTokenCount": 1, "totalTokenCount": 2001},
}
REPLIES = {
    "/v1/messages": (
        _MESSAGE | {"content": [{"type": "text", "text": "done"}], "stop_reason": "end_turn"},
        [
            {"type": "message_start", "message": _MESSAGE | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "done"}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": _USAGE},
            {"type": "message_stop"},
        ],
    ),
    "/responses": (
        _RESPONSE,
        [
            {"type": "response.created", "response": _RESPONSE | {"output": [], "status": "in_progress"}},
            {"type": "response.output_item.added", "output_index": 0, "item": _ITEM | {"content": []}},
            {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "delta": "done"},
            {"type": "response.output_item.done", "output_index": 0, "item": _ITEM},
            {"type": "response.completed", "response": _RESPONSE},
        ],
    ),
    "/chat/completions": (
        _CHAT | {"choices": [_CHOICE | {"message": _SAID}]},
        [_CHAT | {"choices": [_CHOICE | {"delta": _SAID}]}],
    ),
    ":generateContent": (_GEMINI, []),
    ":streamGenerateContent": (_GEMINI, [_GEMINI]),
}
REPLIES[":streamRawPredict"] = REPLIES["/v1/messages"]
