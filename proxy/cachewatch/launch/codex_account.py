"""Asks Codex about its login, which spares us from opening its credentials."""

import json
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cachewatch import __version__
from cachewatch.launch.command import ANSWER_TIMEOUT_S, ask
from cachewatch.launch.settings_files import section

_QUESTIONS: dict[str, dict[str, Any] | None] = {
    "account/read": {},
    "config/read": {"includeLayers": True},
    "configRequirements/read": None,
}


class Workspace(NamedTuple):
    origin: str | None
    """The host that the workspace's requests go to. None for a version of Codex that has no such routing."""
    needs_header: bool
    """Codex states the workspace's region in a header, but only to that host."""
    served_settings: dict[str, Any]
    """What the organization sets from the cloud."""


def login_status(codex: Sequence[str], environ: Mapping[str, str]) -> str:
    answer = ask([*codex, "login", "status"], environ)
    return answer.stdout if answer and answer.returncode == 0 else ""


def read_workspace(codex: Sequence[str], environ: Mapping[str, str]) -> Workspace | None:
    """For a ChatGPT login. None if Codex does not say."""
    try:
        account, config, required = _ask_app_server([*codex, "app-server"], environ)
        served: dict[str, Any] = {}
        for layer in config.get("layers") or ():
            if layer["name"]["type"] == "enterpriseManaged":
                served |= layer["config"]
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    requirements = section(required, "requirements")
    for name, key in (("modelProvider", "model_provider"), ("modelProviders", "model_providers")):
        if requirements.get(name):
            served[key] = requirements[name]
    routing = section(account, "workspaceRouting")
    needs_header = routing.get("accountRoutingOverride", "NO_CONSTRAINT") != "NO_CONSTRAINT"
    return Workspace(routing.get("backendOrigin"), needs_header, served)


def _ask_app_server(command: Sequence[str], environ: Mapping[str, str]) -> list[dict[str, Any]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=environ, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    ) as server:

        def end() -> None:
            # The command may be a launcher, so its whole group has to go.
            with suppress(OSError):
                os.killpg(server.pid, signal.SIGKILL)

        deadline = threading.Timer(ANSWER_TIMEOUT_S, end)
        deadline.start()
        try:
            _call(server, "initialize", {"clientInfo": {"name": "cachewatch", "version": __version__}})
            _send(server, {"method": "initialized"})
            return [_call(server, method, parameters) for method, parameters in _QUESTIONS.items()]
        finally:
            # The end of its input lets it finish a write, such as that of a renewed login.
            with suppress(OSError, ValueError):
                server.communicate()
            deadline.cancel()


def _send(server: subprocess.Popen[str], message: dict[str, Any]) -> None:
    print(json.dumps(message), file=server.stdin, flush=True)


def _call(server: subprocess.Popen[str], method: str, parameters: dict[str, Any] | None) -> dict[str, Any]:
    _send(server, {"id": method, "method": method, "params": parameters})
    for line in server.stdout or ():
        message = json.loads(line)
        if message.get("id") == method:
            return dict(message["result"])
    raise LookupError(method)
