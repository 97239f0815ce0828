"""Runs one command on a pretend internet, and tells where its prompts went.

`run_sealed` starts this module in new network, mount and process namespaces. They have loopback alone and a copy of
/etc, in which the providers' host names lead to a stand-in. The command gets a scratch home and only the variables
that it is given.
"""

import asyncio
import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import trustme
from aiohttp import web

from tests.launch.stand_in import StandIn

HOSTS = (
    *("api.anthropic.com", "api.openai.com", "eu.api.openai.com", "chatgpt.com", "us.chatgpt.com", "openrouter.ai"),
    *("generativelanguage.googleapis.com", "aiplatform.googleapis.com", "gateway.test", "other.test"),
)
FORWARD_PROXY = "http://127.0.0.3:3128"
FROM_FORWARD_PROXY = "127.0.0.3"
TIMEOUT_S = 60


def run_sealed(folder, command, environ, files, workspace=None):
    """In arguments, values and files, `$ROOT` stands for `folder`. Its `etc` becomes part of /etc."""
    folder.mkdir(parents=True)
    order = json.dumps({"command": command, "environ": environ, "files": files, "workspace": workspace})
    namespaces = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    done = subprocess.run(
        [*namespaces, sys.executable, "-m", __name__, folder],
        input=order.replace("$ROOT", str(folder)),
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def _furnish(root, files):
    for name in ("etc", "scratch", "home/work/project"):
        (root / name).mkdir(parents=True)
    for name, content in (files | {"etc/hosts": f"127.0.0.1 localhost {' '.join(HOSTS)}\n"}).items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(0o700 if path.suffix == ".sh" else 0o600)
    subprocess.run(["cp", "-an", "/etc/.", root / "etc"], capture_output=True)
    subprocess.run(["mount", "--bind", root / "etc", "/etc"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run"], check=True)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _tls(root):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.cert_pem.write_to_path(root / "ca.pem")
    authority.issue_cert("me.test").private_key_and_cert_chain_pem.write_to_path(root / "client.pem")
    authority.issue_cert(*HOSTS).configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context


async def _tunnel(reader, writer):
    """A forward proxy. Like a real one, it cannot reach the client's loopback: every tunnel ends at the stand-in."""

    async def copy(source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)
        sink.close()

    await reader.readuntil(b"\r\n\r\n")
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", 443, local_addr=(FROM_FORWARD_PROXY, 0))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def _main(root, command, environ, files, workspace):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert os.getpid() == 1
    _furnish(root, files)
    stand_in = StandIn(workspace)
    runner = web.AppRunner(stand_in.app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 443, ssl_context=_tls(root)).start()
    await asyncio.start_server(_tunnel, FROM_FORWARD_PROXY, 3128)
    variables = {"HOME": root / "home", "TMPDIR": root / "scratch"} | environ
    with (root / "output").open("w") as output:
        process = await asyncio.create_subprocess_exec(
            *("timeout", str(TIMEOUT_S), "env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *command,
            cwd=root / "home/work/project",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        status = await process.wait()
    seen = {"prompts": stand_in.prompts, "others": stand_in.others}
    print(json.dumps(seen | {"status": status, "output": (root / "output").read_text(errors="replace")}), flush=True)
    # The end of the first process ends whatever the command left running in the namespace.
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(_main(Path(sys.argv[1]), **json.load(sys.stdin)))
