import random
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cachewatch.errors import NotAuditable, OverLimit, Unparsed
from cachewatch.wire.coding import decode
from tests.support.codings import COMPRESS
from tests.support.cuts import seeded

TEXT = random.Random(1).randbytes(200_000).hex().encode()
LIMIT = 2**24


@pytest.mark.parametrize("coding", COMPRESS)
class TestEachCoding:
    @pytest.mark.parametrize("body", [TEXT, bytes(3 * 2**20)], ids=["text", "zeros"])
    def test_the_limit_is_exact(self, coding, body):
        assert decode(COMPRESS[coding](body), coding, len(body)) == body
        with pytest.raises(OverLimit):
            decode(COMPRESS[coding](body), coding, len(body) - 1)

    def test_a_cut_stream_gives_what_it_has(self, coding):
        part = decode(COMPRESS[coding](TEXT)[:-20_000], coding, LIMIT)
        assert len(part) > len(TEXT) / 2
        assert TEXT.startswith(part)

    def test_a_bomb_is_left_before_its_end(self, coding):
        with pytest.raises(OverLimit):
            decode(COMPRESS[coding](bytes(2**23)) + b"damage that a full read would meet", coding, 1000)

    def test_an_empty_body_is_empty(self, coding):
        assert decode(b"", coding, LIMIT) == b""

    def test_garbage_is_unparsed(self, coding):
        with pytest.raises(Unparsed):
            decode(b"\xff" * 64, coding, LIMIT)


def test_raw_deflate():
    assert decode(zlib.compress(TEXT, wbits=-15), "deflate", LIMIT) == TEXT


def test_stacked_codings_are_undone_last_first():
    assert decode(COMPRESS["br"](COMPRESS["gzip"](TEXT)), "GZIP, identity,br", LIMIT) == TEXT


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_members_are_joined(coding):
    assert decode(COMPRESS[coding](TEXT) + COMPRESS[coding](b"a") * 3000, coding, LIMIT) == TEXT + b"a" * 3000


@pytest.mark.parametrize(("coding", "error"), [("compress", Unparsed), ("gzip," * 5, OverLimit), ("", OverLimit)])
def test_refusals(coding, error):
    with pytest.raises(error):
        decode(b"abc", coding, 2)


@seeded
@given(st.sampled_from(list(COMPRESS)), st.integers(0, 80), st.binary(max_size=40))
def test_damage_raises_nothing_but_not_auditable(coding, keep, garbage):
    with suppress(NotAuditable):
        assert len(decode(COMPRESS[coding](TEXT[:80])[:keep] + garbage, coding, 1000)) <= 1000
