"""The files that a command is told to read, where `-` is standard input."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from cachewatch.errors import UserError
from cachewatch.text import printable


def label_of(path: str) -> str:
    return "stdin" if path == "-" else printable(path)


@contextmanager
def open_input(path: str) -> Iterator[io.BufferedReader]:
    """A failure to read, also one inside the block, is a UserError that names the file."""
    try:
        if path != "-":
            with open(path, "rb") as file:
                yield file
        elif sys.stdin is None:
            raise UserError("cannot read stdin: it is closed")
        else:
            # A program that embeds the command may supply a stream that cannot peek. It stays open for that program.
            file = io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
            try:
                yield file
            finally:
                file.detach()
    except OSError as error:
        raise UserError(f"cannot read {label_of(path)}: {error.strerror}") from None
