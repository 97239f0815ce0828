"""`cachewatch scan` on a large home folder, beside a bare json.loads of every line.

python -m tests.benchmarks.scanning [MEGABYTES] [public|current]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.requirements import require_shared

BARE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.jsonl*"):
    with open(path, "rb") as file:
        for line in file:
            json.loads(line)
"""


def measured(command, home, output):
    """(CPU seconds, peak megabytes)"""
    with open(output, "wb") as file:
        process = subprocess.Popen(command, stdout=file, env={"HOME": str(home)})
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def run(megabytes, archive):
    with tempfile.TemporaryDirectory() as scratch:
        samples, home, output = (Path(scratch, name) for name in ("samples", "home", "output"))
        shutil.unpack_archive(require_shared(f"transcripts/{archive}.tar.xz"), samples)
        filler = [sys.executable, require_shared("transcripts/big_home.py"), samples, home, megabytes]
        made = json.loads(subprocess.check_output(filler))
        files = json.loads((samples / "expected.json").read_text())["files"]
        calls = made["copies"] * sum(file["calls"] for name, file in files.items() if name.startswith("claude-code/"))
        print(f"{archive}: {made['mb']} MB in {made['files']:,} files, {calls:,} calls", flush=True)

        bare_s, _ = measured([sys.executable, "-c", BARE, home], home, output)
        print(f"json.loads   {bare_s:6.1f} s", flush=True)
        for label in ("first scan", "second scan"):
            cpu_s, peak_mb = measured([sys.executable, "-m", "cachewatch", "scan", "--format", "json"], home, output)
            counted = json.loads(output.read_text())["billed"]["spend"]["requests"]
            print(f"{label:12} {cpu_s:6.1f} s  {cpu_s / bare_s:4.1f} times bare  {peak_mb:4.0f} MB", flush=True)
            if counted != calls:
                sys.exit(f"{counted:,} calls were counted")


if __name__ == "__main__":
    size, *archives = sys.argv[1:] or ["500"]
    for each in archives or ["public", "current"]:
        run(size, each)
