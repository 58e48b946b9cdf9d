"""Prints llama-server's tokens per second without the drop-in, then with it."""

import argparse
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from llama_server import Server, running

TOKENS = 48
ROUNDS = 5


def tokens_per_second(server: Server, slots: int, fields: dict[str, Any]) -> float:
    def generate(slot: int) -> int:
        reply = server.complete(
            "Once upon a time", n_predict=TOKENS, ignore_eos=True, seed=slot, id_slot=slot, **fields
        )
        return len(reply["tokens"])

    with ThreadPoolExecutor(slots) as pool:
        start = time.perf_counter()
        tokens = sum(pool.map(generate, range(slots)))
        return tokens / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokendraw")
    parser.add_argument("llama_server")
    parser.add_argument("model")
    parser.add_argument("slots", type=int)
    parser.add_argument("request", type=json.loads)
    args = parser.parse_args()

    command = [args.llama_server, "-m", args.model, "-np", str(args.slots), "-c", "2048"]
    with running(command) as stock, running([args.tokendraw, "exec", "--", *command]) as ours:
        rounds = [
            [tokens_per_second(server, args.slots, args.request) for server in (stock, ours)]
            for _ in range(ROUNDS + 1)
        ]
    print(*(statistics.median(rates) for rates in zip(*rounds[1:], strict=True)))


if __name__ == "__main__":
    main()
