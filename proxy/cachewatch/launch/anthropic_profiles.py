"""Profiles of the anthropic SDK and Claude Code, which may name a gateway.

ANTHROPIC_BASE_URL outranks a profile's base URL, and also applies to a client that brings a key of its own and so
ignores the profile. One value cannot be right for both. The command therefore gets a copy of the profiles in which
each base URL leads to the proxy, and the client still chooses. The credentials stay where they are.
"""

import json
import os
import re
import stat
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cachewatch.config import BUILT_IN_UPSTREAMS
from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.settings_files import Unreadable, read_table, section, small_text
from cachewatch.launch.unexported import Unexported

FOLDER_VARIABLE = "ANTHROPIC_CONFIG_DIR"
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")

_NAMES_A_PROFILE = re.compile(r"(?i)profile|CredentialsFile|unset|env -u")


def redirect(plan: Plan, unexported: Unexported, way_out: str) -> bool:
    """False if no gateway of a profile is in play, so that ANTHROPIC_BASE_URL is safe to set."""
    folder = _folder(plan, unexported, way_out)
    try:
        profiles = _profiles(folder)
    except Unreadable as error:
        raise LeaveAlone(str(error), way_out) from None
    gateways = [name for name, profile in profiles.items() if _has_gateway(profile)]
    if not gateways:
        return False
    pointer = small_text(folder / "active_config")
    active = plan.environ.get("ANTHROPIC_PROFILE") or pointer.strip() or "default"
    has_key = any(plan.environ.get(name) for name in KEY_VARIABLES)
    if has_key or active not in gateways:
        if _may_choose_profile(plan, unexported):
            raise LeaveAlone(f"the command may use the Anthropic profile {gateways[0]} and its gateway", way_out)
        return False

    for name in gateways:
        _refuse_what_the_sdk_refuses(folder / "configs" / f"{name}.json", profiles[name], way_out)
    copy, files = plan.scratch_folder(), {}
    for number, (name, profile) in enumerate(profiles.items()):
        path = None
        if name in gateways:
            path = plan.chain(f"profile-{number}", profile["base_url"], f"the base_url of the profile {name}")
        credentials = folder.absolute() / "credentials" / f"{name}.json"
        files[copy / "configs" / f"{name}.json"] = partial(_rewritten, profile, credentials, path)
    plan.files |= files
    if pointer:
        plan.files[copy / "active_config"] = lambda _: pointer
    plan.variables[FOLDER_VARIABLE] = str(copy)
    plan.changes.append(f"following the Anthropic profile {active}; a client with another key is not audited")
    return True


def _folder(plan: Plan, unexported: Unexported, way_out: str) -> Path:
    for setting in unexported.named(FOLDER_VARIABLE):
        raise LeaveAlone(f"{FOLDER_VARIABLE} is set in {setting.source} but not exported", way_out)
    if chosen := plan.environ.get(FOLDER_VARIABLE):
        return Path(chosen)
    # Claude Code follows XDG_CONFIG_HOME, and the Python SDK does not.
    usual, by_xdg = plan.home / ".config" / "anthropic", plan.folder("XDG_CONFIG_HOME", ".config") / "anthropic"
    if plan.invocation.client == "claude":
        return by_xdg
    if by_xdg != usual and os.path.isdir(by_xdg / "configs"):
        raise LeaveAlone(f"only some clients read the profiles in {by_xdg}", f"export {FOLDER_VARIABLE} to choose")
    return usual


def _profiles(folder: Path) -> dict[str, dict[str, Any]]:
    try:
        paths = sorted(folder.glob("configs/*.json"))
    except OSError:
        raise Unreadable(folder) from None
    return {path.stem: read_table(path, json.loads) for path in paths}


def _has_gateway(profile: dict[str, Any]) -> bool:
    return str(profile.get("base_url") or "").rstrip("/") not in ("", BUILT_IN_UPSTREAMS["anthropic"])


def _may_choose_profile(plan: Plan, unexported: Unexported) -> bool:
    """A program's code can name a profile, whatever the environment says."""
    if plan.invocation.client:
        return False
    scripts = plan.invocation.scripts
    if not scripts or unexported.named("ANTHROPIC_PROFILE"):
        return True
    return any(_NAMES_A_PROFILE.search(script.text) for script in scripts)


def _refuse_what_the_sdk_refuses(path: Path, profile: dict[str, Any], way_out: str) -> None:
    """Our copy would pass the SDK's checks, and so lend its trust to a file that has none."""
    for each in (path, path.parents[1] / "active_config"):
        if not each.exists():
            continue
        status = each.stat()
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or status.st_uid not in (0, os.geteuid()):
            raise LeaveAlone(f"other users can change {each}", way_out)
    try:
        url = urlsplit(str(profile["base_url"]))
    except ValueError:
        raise LeaveAlone(f"the base_url in {path} is not a URL", way_out) from None
    if url.scheme != "https" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise LeaveAlone(f"the base_url in {path} is not an https URL", way_out)


def _rewritten(profile: dict[str, Any], credentials: Path, path: str | None, proxy_url: str) -> str:
    copy = dict(profile)
    if authentication := section(profile, "authentication"):
        where = authentication.get("credentials_path") or str(credentials)
        copy["authentication"] = authentication | {"credentials_path": where}
    if path is not None:
        copy["base_url"] = proxy_url + path
    return json.dumps(copy)
