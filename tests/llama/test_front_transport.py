"""The front leaves llama-server's HTTP, its addresses and its process as they were."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from front_servers import EIGHT, PROMPT, SEVEN, STOCK, client_of, under_exec
from llama_paths import MODEL, PREFIX, TOKENDRAW, tokendraw

from llama_server import free_port, running

STREAMS = 32
PATIENCE = 60  # seconds, after which a server that has not answered never will
KEY = {"Authorization": "Bearer secret"}
FLAGS = ["--api-key", "secret", "-np", str(STREAMS), "-c", str(STREAMS * 512)]
SEVENS = {"prompt": "a", "n_predict": 3, "allowed_token_ids": [SEVEN]}


@pytest.fixture(scope="module")
def server():
    with running(under_exec(*FLAGS)) as started:
        yield started


@pytest.fixture(scope="module")
def stock():
    with running([*STOCK, *FLAGS]) as started:
        yield started


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError


@contextmanager
def started(command, client, health="/health", **options):
    """For servers that `running` cannot reach: it takes no socket, prefix or TLS."""
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as process:
        try:
            wait_until(lambda: process.poll() is not None or client.get(health).is_success)
            yield process
        finally:
            process.terminate()


def connect(server):
    return socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), PATIENCE)


def exchange(server, *pieces):
    """Sends raw bytes, and returns all that comes back before the server closes."""
    with connect(server) as connection:
        for piece in pieces:
            connection.sendall(piece)
        return b"".join(iter(lambda: connection.recv(65536), b""))


def header(*lines, first="POST /completion HTTP/1.1"):
    lines = [first, "Host: localhost", "Authorization: Bearer secret", *lines, "", ""]
    return "\r\n".join(lines).encode()


@pytest.mark.parametrize(
    ("method", "path", "options"),
    [
        ("GET", "/health", {}),
        ("HEAD", "/health", {}),
        ("GET", "/", {}),
        ("GET", "/no/such/route", {"headers": KEY}),
        ("GET", "/slots", {}),
        ("OPTIONS", "/completion", {"headers": {"Origin": "http://localhost:1"}}),
        ("POST", "/completion", {"json": {"prompt": "a", "top_a": 7, "oops": 1}}),
        ("POST", "/completion", {"headers": KEY, "content": "{not json"}),
        ("POST", "/completion", {"headers": KEY}),
        ("POST", "/tokenize", {"headers": KEY, "json": {"content": PROMPT * 5000}}),
        ("POST", "/v1/audio/transcriptions", {"headers": KEY, "files": {"file": bytes(10**6)}}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_replies_are_the_servers(server, stock, method, path, options):
    def replies(target):
        # The second request shows that the connection is still in step.
        with client_of(target) as client:
            both = [client.request(method, path, **options), client.get("/health")]
        return [(reply.status_code, dict(reply.headers), reply.content) for reply in both]

    assert replies(server) == replies(stock)


def test_a_refusal_keeps_its_cors_header(server):
    origin = "http://localhost:1"
    reply = client_of(server, headers={**KEY, "Origin": origin}).post(
        "/completion", json={**SEVENS, "top_a": 7}
    )
    assert (reply.status_code, reply.headers["Access-Control-Allow-Origin"]) == (400, origin)


def test_the_key_is_checked_before_the_body_is_awaited(server):
    with connect(server) as connection:
        connection.sendall(header("Content-Length: 99").replace(b"secret", b"wrong"))
        assert connection.recv(65536).startswith(b"HTTP/1.1 401")


def test_every_framing_of_a_body_is_read(server):
    body = json.dumps(SEVENS).encode()
    length, close = f"Content-Length: {len(body)}", "Connection: close"
    chunks = [b"1\r\n%c\r\n" % byte for byte in body]
    for pieces in (
        [header(length, close), body],
        [header(length, first="POST /completion HTTP/1.0"), body],
        [header(length, close, "Expect: 100-continue"), body],
        [header("Transfer-Encoding: chunked", close), *chunks, b"0\r\n\r\n"],
    ):
        assert b'"content":"777"' in exchange(server, *pieces)


def test_a_rewritten_body_keeps_its_other_values(server):
    prompt = 'caf\u00e9 \U0001f600 "quoted" \\ \x01'
    fields = {**SEVENS, "prompt": prompt, "temperature": 0.7, "metadata": "x" * 3_000_000}
    reply = client_of(server, headers=KEY).post("/completion", json=fields).json()
    assert (reply["content"], reply["prompt"]) == ("777", prompt)
    assert reply["generation_settings"]["temperature"] == pytest.approx(0.7)


def test_what_is_not_http_is_the_servers_to_answer(server, stock):
    for target in (server, stock):
        with connect(target) as connection:
            connection.sendall(b"Not a request\r\n\r\n")
            assert connection.recv(12) == b"HTTP/1.1 400"


def test_streams_run_together_and_end_when_their_clients_leave(server):
    def n_busy():
        return sum(slot["is_processing"] for slot in client.get("/slots").json())

    def n_descriptors():
        return len(list(Path(f"/proc/{server.pid}/fd").iterdir()))

    before = n_descriptors()
    with client_of(server, headers=KEY) as client, ExitStack() as streams:
        lines = []
        for index in range(STREAMS):
            body = {
                "prompt": "a",
                "n_predict": 500,
                "stream": True,
                "allowed_token_ids": [1000 + index],
            }
            lines.append(streams.enter_context(raw_stream(server, body)))
        for index, stream in enumerate(lines):
            event = next(line for line in stream if line.startswith(b"data: "))
            assert json.loads(event[6:])["tokens"] == [1000 + index]
        assert n_busy() == STREAMS
        streams.close()
        wait_until(lambda: n_busy() == 0)
        # Left to run, each would have gone on to its limit.
        assert max(slot["next_token"][0]["n_decoded"] for slot in client.get("/slots").json()) < 500
    wait_until(lambda: n_descriptors() <= before)


@contextmanager
def raw_stream(server, body):
    """Sends a request without waiting for its reply."""
    with connect(server) as connection:
        text = json.dumps(body).encode()
        connection.sendall(header(f"Content-Length: {len(text)}") + text)
        with connection.makefile("rb") as reply:
            yield reply


def test_it_listens_only_where_the_server_was_told_to(server):
    process = Path(f"/proc/{server.pid}")
    held = set()
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))

    def listening(table, column, state, inode):
        rows = [line.split() for line in (process / "net" / table).read_text().splitlines()]
        return [row[1] for row in rows if row[column] == state and f"socket:[{row[inode]}]" in held]

    assert listening("tcp", 3, "0A", 9) == [f"0100007F:{httpx.URL(server.url).port:04X}"]
    assert listening("unix", 3, "00010000", 6) == []


def test_a_unix_socket_a_prefix_a_wrapper_and_a_signal(tmp_path):
    path = tmp_path / "s.sock"
    client = httpx.Client(transport=httpx.HTTPTransport(uds=str(path)), base_url="http://localhost")
    command = [TOKENDRAW, "exec", "--", "sh", "-c", 'exec "$@"', "sh", *STOCK]
    environment = {**os.environ, "LLAMA_ARG_HOST": str(path), "LLAMA_ARG_API_PREFIX": "/llm"}
    with started(command, client, "/llm/health", env=environment) as process:
        assert client.post("/llm/completion", json=SEVENS).json()["content"] == "777"
        client.close()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_a_server_that_fails_keeps_its_status(tmp_path):
    flags = ["-m", tmp_path / "missing.gguf", "--host", tmp_path / "s.sock"]
    assert tokendraw("exec", "--", STOCK[0], *flags).returncode == 1


def test_a_router_hands_settings_and_defaults_to_its_models(tmp_path):
    shutil.copy(MODEL, tmp_path / "tiny.gguf")
    (tmp_path / "defaults.json").write_text(json.dumps({"allowed_token_ids": [EIGHT]}))
    port = free_port()
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE)
    command = [TOKENDRAW, "exec", "--request", tmp_path / "defaults.json", "--", STOCK[0]]
    command += [*STOCK[3:], "--models-dir", tmp_path, "--host", "127.0.0.1", "--port", str(port)]
    with (
        started(command, client, env={**os.environ, "LLAMA_CACHE": str(tmp_path)}),
        closing(client),
    ):

        def post(**fields):
            body = {"model": "tiny", "prompt": "a", "n_predict": 3, **fields}
            return client.post("/completion", json=body)

        assert post().json()["content"] == "888"
        assert post(**SEVENS).json()["content"] == "777"
        assert post(top_a=7).status_code == 400
        assert "top_a" in post(top_aa=1).headers["Tokendraw-Warning"]


def test_defaults_are_refused_for_another_program(tmp_path):
    (tmp_path / "defaults.json").write_text("{}")
    program = PREFIX / "bin/llama-quantize"
    result = tokendraw("exec", "--request", tmp_path / "defaults.json", "--", program)
    assert result.returncode == 2
    assert "--request is for llama-server" in result.stderr
    wrapper = ["sh", "-c", '"$0"; exit', program]
    result = tokendraw("exec", "--request", tmp_path / "defaults.json", "--", *wrapper)
    assert "usage" in result.stdout


# Only later builds have this guard, and a WebSocket route.
if b"--cors-origins" in subprocess.check_output([STOCK[0], "--help"]):

    def test_the_guard_against_dns_rebinding_still_sees_the_address():
        with running(under_exec("--cors-origins", "localhost")) as guarded:
            client = client_of(guarded)
            assert client.post("/completion", json=SEVENS).status_code == 200
            other = {"Host": "rebound.invalid"}
            assert client.post("/completion", json=SEVENS, headers=other).status_code == 403

    def test_a_websocket_passes_through(server):
        lines = ["Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13"]
        lines += ["Sec-WebSocket-Key: " + "A" * 22 + "=="]
        close_frame = b"\x88\x80mask"
        with connect(server) as connection, connection.makefile("rb") as reply:
            connection.sendall(header(*lines, first="GET /v1/realtime HTTP/1.1"))
            assert reply.readline().startswith(b"HTTP/1.1 101")
            connection.sendall(close_frame)
            assert b"does not support realtime" in reply.read()


# The packaged build 9222 has TLS. A llama.cpp that was built without it has nothing to test.
if b"libssl" in subprocess.check_output(["ldd", STOCK[0]]):

    def test_tls_passes_through_with_a_notice_and_refuses_defaults(tmp_path):
        key, certificate, log = tmp_path / "key", tmp_path / "certificate", tmp_path / "log"
        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
        subprocess.run([*make, "-keyout", key, "-out", certificate], check=True)
        port = free_port()
        flags = ["--ssl-key-file", key, "--ssl-cert-file", certificate]
        flags += ["--host", "127.0.0.1", "--port", str(port)]
        trust = ssl.create_default_context(cafile=certificate)
        client = httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=trust, trust_env=False)
        with (
            log.open("w") as errors,
            started(under_exec(*flags), client, stderr=errors),
            closing(client),
        ):
            fields = {"prompt": "a", "n_predict": 3, "logit_bias": [["7", 99]]}
            assert client.post("/completion", json=fields).json()["content"] == "777"
        assert "cannot read requests that come over TLS" in log.read_text()

        (tmp_path / "defaults.json").write_text("{}")
        result = tokendraw(*under_exec(*flags, request=tmp_path / "defaults.json")[1:])
        assert result.returncode == 2
        assert "over TLS" in result.stderr
