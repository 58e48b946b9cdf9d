"""Starts `vllm serve` on the CPU, on the loopback address, and talks to it through `openai`."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import openai
import tomllib

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent
ENVIRONMENT = {
    "TRITON_INTERPRET": "1",
    "VLLM_USE_V2_MODEL_RUNNER": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
}
OPTIONS = {
    "--host": "127.0.0.1",
    "--dtype": "float32",
    "--max-model-len": "256",
    "--max-num-seqs": "8",
    "--kv-cache-memory-bytes": str(1 << 28),
    "--gpu-memory-utilization": "0.1",
    "--worker-extension-cls": "vllm_witness.Extension",
    "--kernel-config": '{"enable_jit_warmup": false}',
}


def declare_entry_points(folder):
    """The build folder's package is not installed, so this tells vLLM what pip would."""
    project = tomllib.loads((HERE.parents[2] / "pyproject.toml").read_text())["project"]
    info = folder / "tokendraw-0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: tokendraw\nVersion: 0\n")
    (info / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in points.items())
            for group, points in project.get("entry-points", {}).items()
        )
    )


def environment_for(folder):
    declare_entry_points(folder)
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(folder), str(HERE)])
    return os.environ | ENVIRONMENT | {"PYTHONPATH": path, "WITNESS_FOLDER": str(folder)}


class Server:
    def __init__(self, folder, *arguments, model=MODEL, **environment):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        options = [word for pair in OPTIONS.items() if pair[0] not in arguments for word in pair]
        command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model]
        self.folder, self.model = folder, model
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*command, "--port", str(port), "--enforce-eager", *options, *arguments],
                env=environment_for(folder) | environment,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"http://127.0.0.1:{port}/v1",
            api_key="none",
            max_retries=0,
            http_client=self.http,
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def __enter__(self):
        deadline = time.monotonic() + 900
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if self.http.get("/health").is_success:
                    return self
            time.sleep(1)
        self.__exit__()
        raise RuntimeError(f"vLLM did not start:\n{self.log[-3000:]}")

    def __exit__(self, *error):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def complete(self, prompt, max_tokens=8, *, stream=False, **body):
        """The choices, or with `stream` the chunks."""
        answer = self.client.completions.create(
            model=self.model,
            prompt=prompt,
            max_tokens=max_tokens,
            stream=stream,
            extra_body={"return_token_ids": True} | body,
        )
        return list(answer) if stream else answer.choices

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"vllm:{name}{{"))
