"""Errors that a user can act on, and how to speak of any other without quoting it."""

import traceback
from pathlib import PurePath


class UserError(Exception):
    """Bad input or a bad setting. The message names the value and the fix, and is shown without a traceback."""


class NotAuditable(Exception):
    """An exchange that cannot be audited. The message holds no text from it."""


class Unparsed(NotAuditable):
    """The bytes are not what the API promises."""


class OverLimit(NotAuditable):
    """The input is past a stated limit of size or nesting."""


def locate(error: BaseException) -> str:
    """An exception's type and where it was raised. Its text may quote a prompt."""
    places = [
        f" at {PurePath(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)
    ]
    return type(error).__name__ + (places[-1] if places else "")
