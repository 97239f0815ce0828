import random

import tiktoken
from tiktoken_ext import openai_public

from cachewatch.tokens.encoder import count_tokens, encoding

PIECES = (
    *(" ", "  ", "\t", "\n", "\r\n", "\u00a0", "\u3000"),
    *("word", "Word", "WORD", "'s", "'LL", "7", "2026", "(", "/", "->", "é", "e\u0301", "Ж", "漢字", "🙂"),
)


def test_the_shipped_table_counts_as_o200k_base_does():
    assert (count_tokens("hello world"), count_tokens("tiktoken is great!")) == (2, 6)


def test_our_pattern_gives_the_same_tokens_as_tiktokens_own(monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: encoding()._mergeable_ranks)
    theirs = tiktoken.Encoding(**openai_public.o200k_base())
    rng = random.Random(0)
    for _ in range(2000):
        text = "".join(rng.choices(PIECES, k=rng.randrange(12)))
        assert encoding().encode_ordinary(text) == theirs.encode_ordinary(text), repr(text)
