"""The package as a user installs it, outside the checkout. Needs the package index, so it runs only with CI=true."""

import os
import socket
import subprocess
import sys
import venv

import pytest

from tests.support.requirements import CHECKOUT, IN_CI, require_program

pytestmark = pytest.mark.skipif(not IN_CI, reason="needs the package index; set CI=true to run it")

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def test_an_installed_copy_runs_the_demo_offline(tmp_path):
    """pip builds the wheel from a clone, so it has only what is committed."""
    require_program("git")
    home = tmp_path / "home"
    home.mkdir()
    venv.create(tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    install = ["install", "--no-compile", "--constraint", CHECKOUT / "requirements.txt", f"git+{CHECKOUT.as_uri()}"]
    subprocess.run([*PIP, "--python", programs / "python", *install], check=True)

    # A new home holds no cached download, and a new download would have to go through a proxy that refuses it.
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        offline = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "127.0.0.1"}
        environment = offline | {"PATH": os.defpath, "HOME": str(home), "TMPDIR": str(home)}
        printed = subprocess.check_output([programs / "cachewatch", "demo", "--exit"], cwd=home, env=environment)
    assert b"Taking the clock out saves $" in printed
