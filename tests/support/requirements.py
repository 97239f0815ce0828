"""What a test needs from the machine. On a laptop a missing piece skips the test; in CI it fails it."""

import os
import shutil
from pathlib import Path
from typing import NoReturn

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
IN_CI = os.environ.get("CI") == "true"


def require_program(name: str) -> str:
    """The program's full path. Debian keeps servers in folders that are not on every user's PATH."""
    of_postgres = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    search_path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", *of_postgres])
    return shutil.which(name, path=search_path) or _missing(f"{name} is not installed")


def require_shared(relative_path: str) -> Path:
    """A file or folder in `shared`, the test data that lies beside the checkout."""
    path = CHECKOUT.parent / "shared" / relative_path
    return path if path.exists() else _missing(f"shared/{relative_path} is not beside the checkout")


def require_frameworks() -> Path:
    """The Python that has LangChain, LiteLLM and the other libraries."""
    folder = CHECKOUT / ".tools" / "frameworks"
    if not (folder / ".installed").exists():
        _missing("the frameworks are not installed: run `make frameworks`")
    return folder / "bin" / "python"


def _missing(reason: str) -> NoReturn:
    if IN_CI:
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
