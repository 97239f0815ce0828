import pytest

from cachewatch.databases import Undecodable
from cachewatch.history.codec import pack, unpack
from cachewatch.records import Audit
from tests.support.audits import miss


def test_a_record_that_is_cut_anywhere_does_not_open():
    record = miss()
    blob = pack(record)
    assert unpack(blob, Audit) == record
    for length in range(len(blob)):
        with pytest.raises(Undecodable):
            unpack(blob[:length], Audit)


@pytest.mark.parametrize("tail", [b"x", pack(Audit())], ids=["a byte", "a record"])
def test_a_record_that_has_bytes_after_it_does_not_open(tail):
    with pytest.raises(Undecodable):
        unpack(pack(Audit()) + tail, Audit)
