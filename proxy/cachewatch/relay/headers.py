"""Which headers cross the relay: all of them, but for those that describe one connection."""

from multidict import CIMultiDict, CIMultiDictProxy

from cachewatch import tags

APP_HEADER = "x-cachewatch-app"
MAX_HEADER_BYTES = 256 * 1024
"""Per line, on both legs. Providers refuse far less; aiohttp's 8 KB is under some cookies and tokens."""
MAX_HEADERS = 256

# RFC 9110, section 7.6.1
HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
# The listener has already answered `Expect: 100-continue`.
NOT_FOR_UPSTREAM = HOP_BY_HOP | {"host", "expect", APP_HEADER, tags.HEADER}


def end_to_end(headers: CIMultiDictProxy[str], dropped: frozenset[str]) -> CIMultiDict[str]:
    """The headers in order, repeats included, less `dropped` and those that `Connection` names."""
    for options in headers.getall("connection", ()):
        dropped = dropped.union(option.strip() for option in options.lower().split(","))
    kept: CIMultiDict[str] = CIMultiDict()
    spellings: dict[str, str] = {}
    for name, value in headers.items():
        lower = name.lower()
        if lower not in dropped:
            # aiohttp's client keeps a repeated header only if the name is spelled the same each time.
            kept.add(spellings.setdefault(lower, name), value)
    return kept
