"""Downloads that are stopped, from a mock of the hub on loopback."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import BIN, ROOT

SIZE = 1 << 20
SCRIPT = [sys.executable, ROOT / "scripts/fetch_model.py", "owner/name"]
COMMAND = [BIN / "tokendraw", "generate", "-hf", "owner/name"]


class Hub(ThreadingHTTPServer):
    """Has one repository of one file. The first download stalls halfway."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.content = random.Random(1).randbytes(SIZE)
        self.offsets = []


class Handler(BaseHTTPRequestHandler):
    def start_reply(self, status, size):
        self.send_response(status)
        self.send_header("Content-Length", str(size))
        self.send_header("ETag", f'"{hashlib.sha256(self.server.content).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_HEAD(self):
        self.start_reply(200, SIZE)

    def do_GET(self):
        if "/owner/name/" not in self.path:
            self.start_reply(404, 0)
            return
        if self.path.startswith("/api/"):
            files = json.dumps([{"type": "file", "path": "a.gguf", "size": SIZE, "oid": "0"}])
            self.start_reply(200, len(files))
            self.wfile.write(files.encode())
            return
        offset = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").rstrip("-"))
        self.server.offsets.append(offset)
        self.start_reply(206 if offset else 200, SIZE - offset)
        if len(self.server.offsets) > 1:
            self.wfile.write(self.server.content[offset:])
        else:
            self.wfile.write(self.server.content[: SIZE // 2])
            self.rfile.read()  # until the client is gone


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("TOKENDRAW_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in "HF_HUB_OFFLINE", "HF_TOKEN":
            monkeypatch.delenv(name, raising=False)
        yield server
        server.shutdown()


def stop_halfway(command, folder, send, number):
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while sum(path.stat().st_size for path in folder.glob("models/*/*")) < SIZE // 2:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        send(process.pid, number)
        lines = process.stderr.read().splitlines()
    assert process.returncode == -number
    assert lines == [
        "Downloading owner/name",
        "tokendraw: the download was stopped; run it again to resume",
    ]


def fetch(folder):
    subprocess.run(SCRIPT, check=True)
    [model] = (folder / "models").iterdir()
    assert model.name == "owner--name.gguf"
    return model.read_bytes()


# A terminal sends Ctrl-C to the whole process group.
@pytest.mark.parametrize(
    ("command", "send", "number"),
    [
        (SCRIPT, os.killpg, signal.SIGINT),
        (COMMAND, os.killpg, signal.SIGINT),
        (COMMAND, os.kill, signal.SIGTERM),
    ],
    ids=["script", "command", "command alone"],
)
def test_a_stopped_download_says_one_line_and_resumes(hub, tmp_path, command, send, number):
    stop_halfway(command, tmp_path, send, number)
    assert fetch(tmp_path) == hub.content
    assert hub.offsets == [0, SIZE // 2]


def test_a_file_that_has_changed_starts_afresh(hub, tmp_path):
    stop_halfway(SCRIPT, tmp_path, os.kill, signal.SIGINT)
    hub.content = hub.content[::-1]
    assert fetch(tmp_path) == hub.content
    assert hub.offsets == [0, 0]
