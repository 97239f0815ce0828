"""Errors that a user can act on."""


class UserError(Exception):
    """Bad input or a bad setting. The message names the value and the fix, and is shown without a traceback."""


class NotAuditable(Exception):
    """An exchange that cannot be audited. The message holds no text from it."""


class Unparsed(NotAuditable):
    """The bytes are not what the API promises."""


class OverLimit(NotAuditable):
    """The input is past a stated limit of size or nesting."""
