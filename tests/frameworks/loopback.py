"""Runs a Python program, and ends it if it looks up or connects to anything but loopback."""

import atexit
import gc
import os
import runpy
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def check(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if isinstance(host, bytes):
        host = host.decode()
    if host not in LOOPBACK:
        print(f"the program tried to reach {host}", file=sys.stderr, flush=True)
        os._exit(1)  # A library would swallow an exception and go on.


if __name__ == "__main__":
    # The libraries load a fifth faster, and the programs are short.
    gc.disable()
    atexit.register(gc.freeze)
    sys.addaudithook(check)
    sys.path.insert(0, os.getcwd())
    runpy.run_path(sys.argv[1], run_name="__main__")
