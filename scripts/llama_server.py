"""Runs llama-server on loopback, with or without the drop-in."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

START_SECONDS = 120
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    def __init__(self, port: int, pid: int) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self.pid = pid

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        with OPENER.open(request, timeout=300) as response:
            return json.load(response)

    def complete(self, prompt: str | list[int], **fields: Any) -> Any:
        return self.call("/completion", {"prompt": prompt, "return_tokens": True, **fields})

    def is_ready(self) -> bool:
        try:
            self.call("/health")
        except (urllib.error.URLError, ConnectionError):
            return False
        return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextmanager
def running(command: Sequence[str | os.PathLike[str]]) -> Iterator[Server]:
    """Starts a llama-server command line on a free port, and stops it afterwards."""
    port = free_port()
    arguments = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.TemporaryFile("w+", errors="replace") as log,
        subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process,
    ):
        server = Server(port, process.pid)
        try:
            deadline = time.monotonic() + START_SECONDS
            while process.poll() is None and time.monotonic() < deadline and not server.is_ready():
                time.sleep(0.05)
            if server.is_ready():
                yield server
            if not server.is_ready():
                log.seek(0)
                raise RuntimeError(f"llama-server does not answer:\n{log.read()[-4000:]}")
        finally:
            process.kill()
