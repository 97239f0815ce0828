"""The changes to a command's environment and arguments that send its requests through the proxy.

One rule holds for every client: a request ends up where it would have gone anyway. Where that cannot be known, the
client is left alone, because a wrong guess would hand its key to another provider.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from cachewatch.config import BaseUrl, Config

_BASE_URL: TypeAdapter[str] = TypeAdapter(BaseUrl)


class Insertion(NamedTuple):
    """Arguments that carry a base URL, which is known only once the proxy listens."""

    at: int
    path: str
    arguments: Callable[[str], list[str]]


@dataclass
class Plan:
    command: Sequence[str]
    environ: Mapping[str, str]
    config: Config
    upstreams: dict[str, str] = field(default_factory=dict)
    """Routes to the base URLs that the user already had."""
    url_variables: dict[str, str] = field(default_factory=dict)
    """Each variable's path on the proxy."""
    variables: dict[str, str] = field(default_factory=dict)
    insertion: Insertion | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def program(self) -> str:
        return Path(self.command[0]).name

    def folder(self, variable: str, name_in_home: str) -> Path:
        return Path(self.environ.get(variable) or Path(self.environ.get("HOME", "")) / name_in_home)

    def path_for(self, route: str, suffix: str) -> str:
        return suffix if self.config.upstream else f"/{route}{suffix}"

    def chain(self, route: str, base_url: object, source: str) -> str | None:
        """Adds a route to `base_url` and returns its path. None, with a notice, if it cannot be relayed to."""
        try:
            self.upstreams[route] = _BASE_URL.validate_python(base_url)
        except ValidationError:
            self.leave_alone(f"{source} is not a plain http(s) URL without login or query")
            return None
        return f"/{route}"

    def leave_alone(self, reason: str) -> None:
        self.notices.append(f"{reason}, so those requests are not audited")

    def child_environ(self, proxy_url: str) -> dict[str, str]:
        return {**self.environ, **self.variables} | {
            name: proxy_url + path for name, path in self.url_variables.items()
        }

    def child_command(self, proxy_url: str) -> list[str]:
        if self.insertion is None:
            return list(self.command)
        at, path, arguments = self.insertion
        return [*self.command[:at], *arguments(proxy_url + path), *self.command[at:]]
