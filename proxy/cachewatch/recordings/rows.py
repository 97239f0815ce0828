"""One JSON value as an Exchange: a recorded row, a HAR entry or a bare request body."""

import base64
import json
import re
from datetime import UTC, datetime, tzinfo
from typing import Any, cast, get_args
from urllib.parse import unquote

from dateutil import parser as dates

from cachewatch import credentials, tags
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.exchange import DEFAULT_APP, Exchange, Outcome
from cachewatch.text import name, printable

BARE_SOURCE = "requests"
"""Bare bodies in separate files are one sequence."""
NOT_RECORDED = "not_recorded"
LATEST_TIME_S = 4e9
"""The year 2096. A larger number is in milliseconds."""
MAX_NUMBER = 1e15
"""Up to here a float holds every whole number exactly."""

_APP_IN_URL = re.compile(r"^[^/]*//[^/]*/app/([^/?]+)/")


class BadRow(Exception):
    """The message names the field, and quotes no body."""


def from_row(value: Object, source: str, seq: int) -> Exchange:
    row = {key.strip().lower(): member for key, member in value.items()}
    if NOT_RECORDED in row:
        raise BadRow(f"the proxy did not record this request: {printable(as_text(row[NOT_RECORDED])[:200])}")
    if not isinstance(row.get("url"), str):
        raise BadRow("`url` is missing or not text")
    request_headers, request_body = _message(row, "request")
    response_headers, response_body = _message(row, "response")
    method = as_text(row.get("method")).strip() or "POST"
    if not (method.isascii() and method.replace("-", "").isalpha()):
        raise BadRow(f"`method` is {method!r:.40}, which is not an HTTP method")
    status = _status(row, response_body)
    outcome = as_text(row.get("outcome")).lower()
    return Exchange(
        url=credentials.strip_url(row["url"].strip()),
        request_body=request_body,
        response_body=response_body,
        method=method,
        status=status,
        request_headers=credentials.strip_headers(request_headers.items()),
        response_headers=credentials.strip_headers(response_headers.items()),
        time=parse_time(row.get("time")),
        first_byte_s=_number(row, "first_byte_s"),
        duration_s=_number(row, "duration_s"),
        outcome=cast(Outcome, outcome) if outcome in get_args(Outcome) else "complete",
        app=_app(row, request_headers),
        credential=credentials.fingerprint(request_headers.items(), row["url"]),
        source=source if row.get("source") is None else _encodable(str(row["source"])),
        seq=seq if (stated := _number(row, "seq")) is None else int(stated),
        api=as_text(row.get("api")).strip() or None,
        tags=_tags(row.get("tags")),
    )


def from_har_entry(entry: Any, source: str, seq: int) -> Exchange:
    request, response = as_object(dig(entry, "request")), as_object(dig(entry, "response"))
    timings = as_object(dig(entry, "timings"))
    # A phase that does not apply is -1. `ssl` is part of `connect`.
    phases = [_number(timings, phase, signed=True) for phase in ("blocked", "dns", "connect", "send", "wait")]
    total_ms = _number(as_object(entry), "time", signed=True)
    row = {
        "url": request.get("url"),
        "method": request.get("method"),
        "status": response.get("status"),
        "outcome": "complete" if response.get("status") else "client_abort",
        "time": dig(entry, "startedDateTime"),
        "first_byte_s": sum(max(0, phase or 0) for phase in phases) / 1000 if phases[-1] else None,
        "duration_s": total_ms / 1000 if total_ms and total_ms > 0 else None,
    }
    for side, message, content in (("request", request, "postData"), ("response", response, "content")):
        pairs = [(as_text(dig(pair, "name")), as_text(dig(pair, "value"))) for pair in as_list(message.get("headers"))]
        # HAR holds bodies already decompressed.
        row[f"{side}_headers"] = {key: value for key, value in pairs if key.lower() != "content-encoding"}
        is_base64 = as_text(dig(message, content, "encoding")).lower() == "base64"
        row[f"{side}_body{'_base64' * is_base64}"] = dig(message, content, "text")
    return from_row(row, source, seq)


def is_bare_body(value: Object) -> bool:
    has_prompt = not {"messages", "contents", "input"}.isdisjoint(value) or _is_code_assist(value)
    return "url" not in value and has_prompt


def _is_code_assist(body: Object) -> bool:
    return "contents" in as_object(body.get("request"))


def from_bare_body(body: Object, seq: int) -> Exchange:
    """With no URL, the shape tells the API, and the model's maker is taken to be the upstream."""
    return Exchange(url=url_for(body), request_body=json.dumps(body).encode(), status=None, source=BARE_SOURCE, seq=seq)


def url_for(body: Object) -> str:
    model = as_text(body.get("model") or body.get("modelId")).removeprefix("models/")
    messages = [as_object(message) for message in as_list(body.get("messages"))]
    blocks = [as_object(block) for message in messages for block in as_list(message.get("content"))]
    tools = [as_object(tool) for tool in as_list(body.get("tools"))]
    if _is_code_assist(body):
        return "https://cloudcode-pa.googleapis.com/v1internal:generateContent"
    if "contents" in body:
        return f"https://generativelanguage.googleapis.com/v1beta/models/{model or 'gemini'}:generateContent"
    if "messages" not in body and (model.startswith("gemini") or "system_instruction" in body):
        return "https://generativelanguage.googleapis.com/v1beta/interactions"
    if "messages" not in body:
        return "https://api.openai.com/v1/responses"
    if "toolConfig" in body or (blocks and not any("type" in block for block in blocks)):
        return f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model or 'unknown'}/converse"
    is_chat = any("function" in tool for tool in tools) or any("tool_calls" in message for message in messages)
    if not is_chat and (
        "system" in body or model.startswith("claude") or any("input_schema" in tool for tool in tools)
    ):
        return "https://api.anthropic.com/v1/messages"
    return f"https://{'openrouter.ai/api' if '/' in model else 'gateway.invalid'}/v1/chat/completions"


def _message(row: Object, side: str) -> tuple[dict[str, str], bytes]:
    stated = row.get(f"{side}_headers")
    if not isinstance(stated, dict | None):
        raise BadRow(f"`{side}_headers` is not an object")
    headers = {key.lower(): _encodable(str(value)) for key, value in (stated or {}).items() if value is not None}
    if encoded := row.get(f"{side}_body_base64"):
        try:
            return headers, base64.b64decode(encoded)
        except (ValueError, TypeError):
            raise BadRow(f"`{side}_body_base64` is not base64") from None
    headers.pop("content-encoding", None)  # A body that is text has been decompressed.
    body = row.get(f"{side}_body")
    if body is None:
        return headers, b""
    text = body if isinstance(body, str) else json.dumps(body)
    return headers, text.encode("utf-8", "surrogatepass")


def _status(row: Object, response_body: bytes) -> int | None:
    """A reply with no status is taken to be a success."""
    if status := _number(row, "status"):
        return int(status)
    return 200 if response_body else None


def _app(row: Object, headers: dict[str, str]) -> str:
    in_url = _APP_IN_URL.match(row["url"])
    return name(row.get("app") or (in_url and unquote(in_url[1])) or headers.get("x-cachewatch-app")) or DEFAULT_APP


def _tags(stated: Any) -> dict[str, str]:
    if isinstance(stated, str):
        return tags.of_request({tags.HEADER: stated}, {})
    if not isinstance(stated, dict | None):
        raise BadRow('`tags` is not an object such as {"release": "v2"}')
    return tags.usable((key, str(value)) for key, value in (stated or {}).items() if value is not None)


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _number(row: Object, key: str, signed: bool = False) -> float | None:
    value = row.get(key)
    if value is None or value == "":
        return None
    try:
        number = float(value)
    except (ValueError, TypeError, OverflowError):
        number = float("nan")
    least = -MAX_NUMBER if signed else 0
    if not least <= number < MAX_NUMBER:
        raise BadRow(f"`{key}` is {value!r:.40}, which is not a number from 0 up")
    return number


def parse_time(value: Any) -> float | None:
    """ISO 8601, epoch seconds or milliseconds, or any spelling with one reading. No zone means UTC."""
    text = "" if value is None else str(value).strip()
    if not text:
        return None
    is_compact_date = isinstance(value, str) and len(text) == len("YYYYMMDD")
    if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", text) and not is_compact_date:
        seconds = float(text)
        if seconds > LATEST_TIME_S:
            seconds /= 1000
    else:
        moment = _parse_date(text)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= seconds <= LATEST_TIME_S:
        raise BadRow(f"`time` is {text!r:.60}, which is not between 1970 and 2096")
    return seconds


def _parse_date(text: str) -> datetime:
    advice = "write it as 2026-11-03T09:42:17Z"
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        year_first = re.match(r"[0-9]{4}", text) is not None
    try:
        # Two defaults and both orders show up a missing part and an ambiguous one.
        first, second = (
            dates.parse(text[:100], default=default, dayfirst=day_first and not year_first, tzinfos=_zone)
            for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), True))
        )
    except (ValueError, OverflowError):
        raise BadRow(f"`time` is {text!r:.60}, which is not a date with a known zone; {advice}") from None
    if first != second:
        raise BadRow(f"`time` is {text!r:.60}, which can be read in two ways; {advice}")
    return first


def _zone(abbreviation: str | None, offset_s: int | None) -> tzinfo | int:
    if abbreviation and offset_s is None:
        raise ValueError("zone abbreviations are ambiguous")
    return offset_s or UTC
