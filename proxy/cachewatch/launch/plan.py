"""The changes to a command's environment and arguments that send its requests through the proxy.

One rule holds for every client: a request ends up where it would have gone anyway. Where that cannot be known, the
client is left alone, because a wrong guess would hand its key to another provider.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from cachewatch.config import Config
from cachewatch.config_values import BaseUrl
from cachewatch.errors import UserError
from cachewatch.launch.command import Invocation
from cachewatch.launch.settings_files import write_private

LOOPBACK = "127.0.0.1"
USE_UPSTREAM = "to name the upstream, pass --upstream URL"
USE_SERVE = "to audit them, point that setting at `cachewatch serve`"

_BASE_URL: TypeAdapter[str] = TypeAdapter(BaseUrl)

Template = Callable[[str], str]
"""Makes a text from the proxy's URL, which is known only once the proxy listens."""


class LeaveAlone(Exception):
    """Some requests cannot be sent through the proxy without the risk of changing where they go."""

    def __init__(self, reason: str, way_out: str = "") -> None:
        notice = f"{reason}, so those requests are not audited"
        super().__init__(f"{notice}; {way_out}" if way_out else notice)


class Insertion(NamedTuple):
    """Arguments that carry a base URL."""

    at: int
    path: str
    arguments: Callable[[str], list[str]]


@dataclass
class Plan:
    command: Sequence[str]
    environ: Mapping[str, str]
    config: Config
    invocation: Invocation

    upstreams: dict[str, str] = field(default_factory=dict)
    """Routes to the base URLs that the user already had."""
    url_variables: dict[str, str] = field(default_factory=dict)
    """Each variable's path on the proxy."""
    variables: dict[str, str] = field(default_factory=dict)
    templates: dict[str, Template] = field(default_factory=dict)
    """Variables that hold a base URL among other things."""
    files: dict[Path, Template] = field(default_factory=dict)
    insertion: Insertion | None = None

    client_variables: dict[str, str] = field(default_factory=dict)
    """What the client adds to its environment from its own files."""
    relay_variables: dict[str, str] = field(default_factory=dict)
    """The forward proxy that the relay must use in the client's place."""
    ca_bundle: Path | None = None

    doubts: dict[str, str] = field(default_factory=dict)
    """For each variable that was left alone, the notice that says why."""
    notices: list[str] = field(default_factory=list)
    """Which requests are not audited."""
    changes: list[str] = field(default_factory=list)
    """What the client does differently behind the proxy."""
    _folders: list[TemporaryDirectory[str]] = field(default_factory=list)

    @property
    def program(self) -> str:
        return Path(self.command[0]).name

    @property
    def client_command(self) -> Sequence[str]:
        """The command from the client's name on. A script's own arguments say nothing about the client's."""
        return self.command[self.invocation.first_argument - 1 :] if self.invocation.client else ()

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path("~").expanduser())

    def folder(self, variable: str, name_in_home: str) -> Path:
        return Path(self.environ.get(variable) or self.home / name_in_home)

    def scratch_folder(self, parent: Path | None = None) -> Path:
        """A private folder that lasts until `close`."""
        try:
            self._folders.append(TemporaryDirectory(prefix="cachewatch-", dir=parent, ignore_cleanup_errors=True))
        except OSError as error:
            raise UserError(f"cannot make a temporary folder: {error.strerror}") from None
        return Path(self._folders[-1].name)

    def path_for(self, route: str, suffix: str) -> str:
        return suffix if self.config.upstream else f"/{route}{suffix}"

    def chain(self, route: str, base_url: object, source: str) -> str:
        """Adds a route to `base_url` and returns its path on the proxy."""
        try:
            self.upstreams[route] = _BASE_URL.validate_python(base_url)
        except ValidationError:
            raise LeaveAlone(f"{source} is not a plain http(s) URL without login or query") from None
        return f"/{route}"

    def chain_keeping_path(self, route: str, base_url: object, source: str) -> str:
        """The same for a client that looks at its base URL's path to decide what to add."""
        path = self.chain(route, base_url, source)
        parts = urlsplit(self.upstreams[route])
        self.upstreams[route] = f"{parts.scheme}://{parts.netloc}"
        return path + parts.path

    def withdraw(self, *variables: str) -> None:
        for name in variables:
            self.url_variables.pop(name, None)
            self.doubts.pop(name, None)

    def withdraw_all(self) -> None:
        for changes in (self.url_variables, self.variables, self.templates, self.files, self.doubts):
            changes.clear()
        self.changes.clear()
        self.insertion = None

    def write_files(self, proxy_url: str) -> None:
        for path, template in self.files.items():
            write_private(path, template(proxy_url))

    def child_environ(self, proxy_url: str) -> dict[str, str]:
        urls = {name: proxy_url + path for name, path in self.url_variables.items()}
        filled = {name: template(proxy_url) for name, template in self.templates.items()}
        return {**self.environ, **self.variables, **urls, **filled}

    def child_command(self, proxy_url: str) -> list[str]:
        if self.insertion is None:
            return list(self.command)
        at, path, arguments = self.insertion
        return [*self.command[:at], *arguments(proxy_url + path), *self.command[at:]]

    def close(self) -> None:
        for folder in self._folders:
            folder.cleanup()
