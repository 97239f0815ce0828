"""Where a PostgreSQL database is. The password leaves this module only for the driver."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import parse_qsl, unquote

from cachewatch.errors import UserError
from cachewatch.text import printable

SCHEMES = ("postgresql", "postgres")
_BAD_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})|%00")


def checked_url(url: str) -> str:
    """Raises ValueError, which quotes nothing. A URL that is read wrongly would show its password as a host."""
    scheme, separator, rest = url.strip().partition("://")
    if scheme.lower() not in SCHEMES or not separator:
        raise ValueError("expected postgresql://USER:PASSWORD@HOST/DATABASE")
    login, _, place = rest.rpartition("@")
    if re.search(r"[@/?#\[\]]", login) or re.search(r"[\s#]", rest) or _BAD_ESCAPE.search(rest):
        raise ValueError(
            "percent-encode a space or any of @ / ? # % [ ] in the user name or password, such as @ as %40"
        )
    if re.search(r"[=&]", place.partition("?")[0]):
        raise ValueError("expected a ? before the parameters")
    hosts = re.split(r"[/?]", place)[0].split(",")
    if not all(re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[^:\[\]]*)(:\d{1,5})?", host) for host in hosts):
        raise ValueError("expected HOST or HOST:PORT after the @")
    return f"{scheme.lower()}://{rest}"


@dataclass(frozen=True, repr=False)
class DatabaseAddress:
    url: str

    def __post_init__(self) -> None:
        if find_spec("psycopg") is None:
            raise UserError("history.url needs the extra `postgres`; in a clone, run: pip install '.[postgres]'")

    def __repr__(self) -> str:
        """Without the login and the parameters, one of which may be a password too."""
        scheme, _, rest = self.url.partition("://")
        return printable(f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}")

    def without_password(self, message: str) -> str:
        """No message of the driver is known to quote it, but a server or a pooler might."""
        login = self.url.partition("://")[2].rpartition("@")[0]
        in_query = [value for name, value in parse_qsl(self.url.partition("?")[2]) if name.endswith("password")]
        in_login = login.partition(":")[2]
        for password in filter(None, (in_login, unquote(in_login), *in_query)):
            message = re.sub(rf"(?<!\w){re.escape(password)}(?!\w)", "***", message)
        return message
