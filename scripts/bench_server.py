"""Prints llama-server's tokens per second without the drop-in, then with it."""

import argparse
import json
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from llama_server import Server, running

TOKENS = 64  # in a round, over all slots together
ROUNDS = 5


def processor_seconds(server: Server) -> float:
    """It runs the model on one thread, so this is the time that passes on an idle machine."""
    threads = Path(f"/proc/{server.pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def tokens_per_second(server: Server, slots: int, fields: dict[str, Any]) -> float:
    def generate(slot: int) -> int:
        reply = server.complete(
            "Once", n_predict=TOKENS // slots, ignore_eos=True, seed=slot, id_slot=slot, **fields
        )
        return len(reply["tokens"])

    with ThreadPoolExecutor(slots) as pool:
        start = processor_seconds(server)
        tokens = sum(pool.map(generate, range(slots)))
        return tokens / (processor_seconds(server) - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokendraw")
    parser.add_argument("llama_server")
    parser.add_argument("model")
    parser.add_argument("slots", type=int)
    parser.add_argument("request", type=json.loads)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        # 8-bit weights make the model quick, so that the sampler's share of a step shows.
        model = f"{folder}/model.gguf"
        subprocess.run(
            ["llama-quantize", args.model, model, "Q8_0"], check=True, capture_output=True
        )
        command = [args.llama_server, "-m", model, "-t", "1", "-np", str(args.slots), "-c", "2048"]
        with running(command) as stock, running([args.tokendraw, "exec", "--", *command]) as ours:
            rounds = [
                [tokens_per_second(server, args.slots, args.request) for server in (stock, ours)]
                for _ in range(ROUNDS + 1)
            ]
    print(*(statistics.median(rates) for rates in zip(*rounds[1:], strict=True)))


if __name__ == "__main__":
    main()
