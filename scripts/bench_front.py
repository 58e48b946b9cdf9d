"""Measures what the front adds to a request, and runs 32 streams through it at once.

It starts llama-server on loopback with and without `tokendraw exec`, and asks them in turn.
"""

import argparse
import http.client
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any

from llama_server import Server, running

STREAMS = 32
STREAM_TOKENS = 32
OURS = {"top_a": 0.1, "no_repeat_ngram_size": 3, "smoothing_factor": 0.2}
SHORT = {"prompt": "Once", "n_predict": 1, "temperature": 0.8, "seed": 1}
# The server only parses this field, so a long body costs it no inference.
LONG = {**SHORT, "metadata": [{"role": "user", "content": "Once upon a time. " * 55}] * 100}
CASES: dict[str, tuple[str, dict[str, Any] | None]] = {
    "GET /health": ("/health", None),
    "llama-server's fields": ("/completion", SHORT),
    "three of our settings": ("/completion", SHORT | OURS),
    "an unknown field": ("/completion", SHORT | {"top_aa": 1}),
    "100 kB and our settings": ("/completion", LONG | OURS),
}


def connect(server: Server) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=300)


def send(connection: http.client.HTTPConnection, path: str, body: bytes | None) -> Any:
    headers = {"Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, body, headers)
    response = connection.getresponse()
    if response.status != 200:
        raise RuntimeError(f"{path}: {response.read()!r}")
    return response


def milliseconds(server: Server, path: str, body: bytes | None) -> float:
    """The time of a request on a new connection, less the time that the model took."""
    start = time.perf_counter()
    with closing(connect(server)) as connection:
        reply = send(connection, path, body).read()
    elapsed = (time.perf_counter() - start) * 1000
    timings = json.loads(reply).get("timings", {})
    return float(elapsed - timings.get("prompt_ms", 0) - timings.get("predicted_ms", 0))


def streamed_tokens_per_second(server: Server) -> float:
    def stream(index: int) -> tuple[float, float]:
        fields = {"n_predict": STREAM_TOKENS, "stream": True, "ignore_eos": True, "seed": index}
        with closing(connect(server)) as connection:
            lines = send(connection, "/completion", json.dumps(SHORT | OURS | fields).encode())
            events = [(time.perf_counter(), line) for line in lines if line.startswith(b"data: ")]
        if json.loads(events[-1][1][6:])["tokens_predicted"] != STREAM_TOKENS:
            raise RuntimeError(f"stream {index} was cut short")
        return events[0][0], events[-1][0]

    start = time.perf_counter()
    with ThreadPoolExecutor(STREAMS) as pool:
        firsts, lasts = zip(*pool.map(stream, range(STREAMS)), strict=True)
    if max(firsts) > min(lasts):
        raise RuntimeError("one stream ended before another began")
    return STREAMS * STREAM_TOKENS / (time.perf_counter() - start)


def compare(servers: list[Server], measure: Callable[[Server], float], rounds: int) -> str:
    """The two medians, and their difference. A first round only warms up.

    On a busy machine a median is mostly time spent waiting for a core, so the difference of the
    lowest deciles follows it.
    """
    pairs = [[measure(server) for server in servers] for _ in range(rounds + 1)][1:]
    stock, ours = (sorted(column) for column in zip(*pairs, strict=True))
    medians = [statistics.median(stock), statistics.median(ours)]
    figures = [*medians, medians[1] - medians[0], ours[rounds // 10] - stock[rounds // 10]]
    return " | ".join(f"{figure:.2f}" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokendraw")
    parser.add_argument("llama_server")
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()

    command = [args.llama_server, "-m", args.model, "-t", "1", "-np", str(STREAMS), "-c", "8192"]
    command += ["--cache-ram", "0"]
    with running(command) as stock, running([args.tokendraw, "exec", "--", *command]) as ours:
        print("| Request | Stock | Under exec | Difference | At the lowest decile |")
        print("|---|---|---|---|---|")
        for name, (path, fields) in CASES.items():
            body = json.dumps(fields).encode() if fields else None
            row = compare([stock, ours], partial(milliseconds, path=path, body=body), args.rounds)
            print(f"| {name}, ms | {row} |")
        rates = " and ".join(f"{streamed_tokens_per_second(s):.0f}" for s in (stock, ours))
        print(f"{STREAMS} streams at once, stock and under exec: {rates} tokens/s")


if __name__ == "__main__":
    main()
