"""tiktoken's o200k_base, from the rank table that ships with the package, so that counting needs no network."""

import hashlib
from binascii import a2b_base64
from functools import cache
from importlib.resources import files
from itertools import count

import tiktoken

from cachewatch.errors import UserError

SLICE_CHARS = 65_536
"""The tokenizer's regex panics on about a million spaces. Slicing moves a count by less than 0.01%."""

_RANKS_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"
# Part of the encoding's definition, like the ranks; see NOTICE.
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _CONTRACTION = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_WITHOUT_LOOKAHEAD = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+"
)
_PATTERN = rf"(?:{_WITHOUT_LOOKAHEAD})|\s+(?!\S)|\s+"
"""The group changes no match. With it, the engine tries those alternatives in one search, and is a fifth faster."""


@cache
def encoding() -> tiktoken.Encoding:
    table = files(__package__).joinpath("o200k_base.tiktoken").read_bytes()
    if hashlib.sha256(table).hexdigest() != _RANKS_SHA256:
        raise UserError("the tokenizer's rank table is damaged; install cachewatch again")
    # Each line is a token and its rank, and the ranks count up from zero.
    ranks = dict(zip(map(a2b_base64, table.split()[::2]), count()))
    return tiktoken.Encoding("o200k_base", pat_str=_PATTERN, mergeable_ranks=ranks, special_tokens={})


def count_tokens(text: str) -> int:
    encode = encoding().encode_ordinary
    return sum(len(encode(text[start : start + SLICE_CHARS])) for start in range(0, len(text), SLICE_CHARS))
