"""The JSON forms of audits and reports."""

import re
from typing import Any

import msgspec
from msgspec.structs import asdict

from cachewatch.records import Audit
from cachewatch.summary.figures import moment

# JSON lets DEL, the C1 controls and the Unicode line breaks through, but terminals and line readers act on them.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029]")


def audit_fields(audit: Audit) -> dict[str, Any]:
    fields = asdict(audit) | {"time": moment(audit.time)}
    del fields["trace"]
    if audit.cache and audit.cache.causes:
        causes = [asdict(culprit) for culprit in audit.cache.causes]
        for cause in causes:
            del cause["passage"], cause["changed_lines"]
        fields["cache"] = asdict(audit.cache) | {"causes": causes}
    return fields


def encode(value: object, indent: int = 0) -> bytes:
    """UTF-8, ending in a newline."""
    data = msgspec.json.encode(value)
    text = (msgspec.json.format(data, indent=indent) if indent else data).decode()
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode() + b"\n"
