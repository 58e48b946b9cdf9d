"""Writes scripts/pins/PLATFORM: the hash of every package that the environment files resolve to.

It needs micromamba on the path, and pins the platform that it runs on.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml  # type: ignore[import-untyped]

ROOT = Path(__file__).resolve().parents[1]


def micromamba(*arguments: str) -> bytes:
    return subprocess.check_output(["micromamba", *arguments, "--json"])


def pin(name: str, beside: frozenset[str] = frozenset()) -> frozenset[str]:
    """Pins what NAME.yml adds to the packages in `beside`, and returns those pins."""
    specs = yaml.safe_load((ROOT / f"{name}.yml").read_text())["dependencies"]
    with tempfile.TemporaryDirectory() as folder:
        where = ["--prefix", f"{folder}/env", "--override-channels", "--channel", "conda-forge"]
        plan = json.loads(micromamba("create", "--dry-run", "--yes", *where, *specs, *beside))
    form = "{name}={version}={build}[sha256={sha256}]"
    pins = frozenset(form.format(**package) for package in plan["actions"]["LINK"]) - beside
    path = ROOT / "scripts/pins" / json.loads(micromamba("info"))["platform"] / f"{name}.txt"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in sorted(pins)))
    return pins


if __name__ == "__main__":
    pin("environment-dev", beside=pin("environment"))
    pin("environment-llama-9222")
