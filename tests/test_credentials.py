import pytest

from cachewatch.credentials import fingerprint, strip_headers, strip_url

SECRET_HEADERS = [
    "Authorization",
    "Proxy-Authorization",
    "X-Api-Key",
    "api-key",
    "apikey",
    "x-goog-api-key",
    "Cookie",
    "Set-Cookie",
    "X-Amz-Security-Token",
    "Helicone-Auth",
    "CF-Access-Client-Secret",
    "Ocp-Apim-Subscription-Key",
    "Sec-WebSocket-Protocol",
]
KEPT_HEADERS = [
    "x-claude-code-session-id",
    "session-id",
    "thread-id",
    "anthropic-workspace-id",
    "openai-organization",
    "anthropic-beta",
    "content-encoding",
    "x-ratelimit-remaining-tokens",
    "x-amzn-bedrock-input-token-count",
]


def test_credentials_go_and_identity_stays():
    assert list(strip_headers((name, "v") for name in SECRET_HEADERS + KEPT_HEADERS)) == KEPT_HEADERS


def test_a_key_under_any_name_is_known_by_its_look():
    assert strip_headers([("x-mine", "Bearer abc"), ("x-other", "sk-" + "a" * 30)]) == {}


def test_repeats_are_joined_and_urls_in_values_are_stripped():
    pairs = [("Anthropic-Beta", "a"), ("anthropic-beta", "b"), ("Location", "/x?key=k")]
    assert strip_headers(pairs) == {"anthropic-beta": "a, b", "location": "/x"}


@pytest.mark.parametrize(
    ("url", "stripped"),
    [
        ("https://h/m%3A1:go?alt=sse&key=k", "https://h/m%3A1:go?alt=sse"),
        ("https://me:p@ss@h/a@b?%6Bey=k&access_token=t#f", "https://h/a@b"),
        ("/v1?X-Amz-Signature=s&X-Amz-Credential=c&api-version=1", "/v1?api-version=1"),
        ("http://[broken", "http://[broken"),
    ],
)
def test_strip_url(url, stripped):
    assert strip_url(url) == stripped


def test_fingerprint_follows_the_key_alone():
    one = fingerprint([("X-Api-Key", "one"), ("Cookie", "a")], "/")
    assert one == fingerprint([("authorization", "Bearer one")], "/") == fingerprint([], "/?alt=sse&key=one")
    assert one != fingerprint([("x-api-key", "two\udcff")], "/")
    assert fingerprint([("Cookie", "a")], "/") == ""


def test_sigv4_signatures_of_one_key_share_a_fingerprint():
    def signed(key, signature):
        return fingerprint([("Authorization", f"AWS4-HMAC-SHA256 Credential={key}/day, Signature={signature}")], "/")

    assert signed("A", 1) == signed("A", 2) != signed("B", 1)
