"""The base of the frozen values that stages pass on and that outputs encode."""

import msgspec


class Record(msgspec.Struct, frozen=True, gc=False):
    """Records never form cycles, so the garbage collector need not visit them."""
