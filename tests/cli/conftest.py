import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TOKENDRAW_BIN", ROOT / "build/bin")).resolve()
MODELS = Path(os.environ.get("TOKENDRAW_CACHE", ROOT / ".cache")) / "models"
GPT2 = MODELS / "distilbert--distilgpt2.gguf"


class Cli:
    """Runs the real command in a scratch folder."""

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments, **options):
        command = [BIN / "tokendraw", *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, encoding="utf-8", timeout=600, **options
        )

    def write(self, name, content):
        """Bytes are saved as they are, anything else in the format of the name."""
        path = self.folder / name
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif name.endswith(".npy"):
            np.save(path, content if isinstance(content, np.ndarray) else np.float32(content))
        else:
            path.write_text(json.dumps(content))
        return name

    def on(self, command, logits, request, *options, history=None):
        files = [self.write("logits.npy", logits), "--request", self.write("request.json", request)]
        if history is not None:
            files += ["--history", self.write("history.json", history)]
        return self.run(command, *files, *options)

    def rows(self, logits, request, *options, command="sample", status=0, history=None):
        result = self.on(command, logits, request, "--json", *options, history=history)
        assert result.returncode == status, result.stderr
        rows = [json.loads(line) for line in result.stdout.splitlines()]
        assert all(result.stderr == warnings_of(row) for row in rows)
        return rows


def warnings_of(report):
    """What standard error says beside a JSON report: its inactive settings, and nothing else."""
    entries = report.get("inactive", [])
    return "".join(f"tokendraw: {e['setting']} does nothing: {e['reason']}\n" for e in entries)


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def random_logits(rows, width):
    return 3 * np.random.default_rng(1).standard_normal((rows, width), dtype=np.float32)


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
