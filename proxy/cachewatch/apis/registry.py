"""The list of APIs, and which one a request speaks."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from cachewatch.apis import (
    anthropic,
    bedrock_converse,
    bedrock_invoke,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
)
from cachewatch.apis.bookmarks import FindBookmarks
from cachewatch.apis.items import Parse
from cachewatch.apis.prompt import Prompt
from cachewatch.apis.reply import Events, Reply
from cachewatch.apis.request import ParseMemory, RequestBody
from cachewatch.text import name


@dataclass(frozen=True, slots=True)
class Api:
    name: str
    path_ending: str
    read_prompt: Callable[[RequestBody], Prompt]
    read_reply: Callable[[Events], Reply]
    last_words: tuple[bytes, ...]
    """A stream that holds none of these was cut short."""
    read_output: Parse | None = None
    history_member: str = "messages"
    wrapper: str = ""
    """A member in which some hosts take the whole body."""
    stores_replies: bool = False
    """A reply can be fetched later, under the path of its call and its id."""

    def request(
        self, body: bytes, headers: dict[str, str], path: str, memory: ParseMemory, find: FindBookmarks | None = None
    ) -> RequestBody:
        return RequestBody(body, headers, path, memory, self.history_member, find, self.wrapper)


class Fetch(NamedTuple):
    api: Api
    reply_id: str


_DONE = (b"\ndata: [DONE]", b"\ndata:[DONE]")


def _quoted(*words: bytes) -> tuple[bytes, ...]:
    """In a model's own text, the quotes would be escaped."""
    return tuple(b'"%b"' % word for word in words)


def _stated(member: bytes) -> tuple[bytes, ...]:
    """Earlier events have it as null."""
    return b'"%b":"' % member, b'"%b": "' % member


APIS = (
    Api(
        "anthropic",
        r"/v1/messages|^/messages|/publishers/anthropic/models/[^/]+:(?:stream)?rawPredict",
        anthropic.read_prompt,
        anthropic.read_reply,
        (*_quoted(b"message_stop"), *_stated(b"stop_reason")),
    ),
    Api(
        "openai-chat",
        r"/chat/completions",
        openai_chat.read_prompt,
        openai_chat.read_reply,
        (*_DONE, *_stated(b"finish_reason")),
    ),
    Api(
        "openai-responses",
        r"/responses(?:/compact)?",
        openai_responses.read_prompt,
        openai_responses.read_reply,
        _quoted(b"response.completed", b"response.incomplete", b"response.failed", b"response.done"),
        openai_responses.output_items,
        history_member="input",
        stores_replies=True,
    ),
    Api(
        "gemini",
        r":(?:stream)?generateContent",
        gemini.read_prompt,
        gemini.read_reply,
        (*_stated(b"finishReason"), *_quoted(b"blockReason")),
        history_member="contents",
        wrapper="request",
    ),
    Api(
        "gemini-interactions",
        r"/v\d\w*(?:/projects/[^/]+/locations/[^/]+)?/interactions",
        gemini_interactions.read_prompt,
        gemini_interactions.read_reply,
        (*_quoted(b"interaction.complete", b"interaction.completed"), *_DONE),
        gemini_interactions.output_steps,
        history_member="input",
        stores_replies=True,
    ),
    Api(
        "bedrock-converse",
        r"/model/.+/converse(?:-stream)?",
        bedrock_converse.read_prompt,
        bedrock_converse.read_reply,
        _quoted(b"messageStop"),
    ),
    Api(
        "bedrock-invoke",
        r"/model/.+/invoke(?:-with-response-stream)?",
        bedrock_invoke.read_prompt,
        bedrock_invoke.read_reply,
        _quoted(b"amazon-bedrock-invocationMetrics", b"message_stop"),
    ),
)
APIS_BY_NAME = {api.name: api for api in APIS}

_BY_PATH = [(re.compile(f"(?:{api.path_ending})/?$", re.IGNORECASE), api) for api in APIS]
_BY_STORED_PATH = [
    (re.compile(f"(?:{api.path_ending})/([^/]+)(/cancel)?/?$", re.IGNORECASE), api)
    for api in APIS
    if api.stores_replies
]
_NOT_INFERENCE = re.compile(
    r"count[-_]?tokens|/input_tokens|/batches|/cancel/?$|/model/[^/]*(?:embed|rerank|image|canvas)", re.I
)
_MODEL_IN_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)|/models/([^/]+):\w+/?$|/deployments/([^/]+)/")


def find_api(path: str, named: str | None = None) -> Api | None:
    """None for whatever is no call to a model. `named` is what a recording says, for a path that does not tell."""
    path = unquote(path)
    if _NOT_INFERENCE.search(path):
        return None
    by_path = next((api for pattern, api in _BY_PATH if pattern.search(path)), None)
    return by_path or APIS_BY_NAME.get((named or "").lower())


def find_fetch(method: str, path: str) -> Fetch | None:
    """For a request whose answer is the stored reply to an earlier call. Cancelling a call returns it too."""
    for pattern, api in _BY_STORED_PATH:
        match = pattern.search(path)
        if match and method.upper() == ("POST" if match[2] else "GET"):
            return Fetch(api, unquote(match[1]))
    return None


def model_in(path: str) -> str:
    match = _MODEL_IN_PATH.search(unquote(path))
    # An ARN ends in the model's id, and its start names an account.
    return name(next(filter(None, match.groups())).rpartition("/")[2]) if match else ""
