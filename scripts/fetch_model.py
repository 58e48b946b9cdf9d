"""Gets models from huggingface.co as CACHE/models/OWNER--NAME.gguf.

A repository of GGUF files gives its Q4_K_M file, or the one that OWNER/NAME:QUANT names. A
repository of safetensors goes through llama.cpp's converter. A download that is cut short goes on
where it stopped the next time.
"""

import argparse
import contextlib
import fcntl
import importlib
import logging
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any
from urllib.parse import quote

from llama_source import CACHE, llama_source

CONVERTER_INPUTS = (".safetensors", ".json", ".txt", ".model", ".jinja")
NEEDS = (
    "huggingface_hub, and to convert safetensors also torch, transformers, sentencepiece, "
    "protobuf and scikit-build-core"
)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# The models that `make` and the tests use are pinned to a commit. Others give their newest.
REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
}


def convert(folder: Path, gguf: Path) -> None:
    sys.path.insert(0, str(llama_source()))
    converter = importlib.import_module("convert_hf_to_gguf")

    # The converter fails on the causal masks that GPT-2 checkpoints store beside their weights.
    gpt2 = converter.get_model_class("GPT2LMHeadModel")
    keep = gpt2.filter_tensors

    def without_masks(item: tuple[str, Any]) -> Any:
        return None if item[0].endswith((".attn.bias", ".attn.masked_bias")) else keep(item)

    gpt2.filter_tensors = staticmethod(without_masks)
    logging.basicConfig(level=logging.ERROR)
    sys.argv = ["convert", str(folder), "--outtype", "f16", "--outfile", str(gguf)]
    converter.main()


def pick_gguf(files: list[str], quant: str) -> str:
    wanted = f"{quant or 'Q4_K_M'}.gguf".lower()
    matches = [name for name in files if name.lower().endswith(wanted)]
    if not quant and len(files) == 1:
        matches = files
    if not matches:
        raise ValueError(f"add :QUANT to pick a model in one file; it has {', '.join(files)}")
    return min(matches, key=len)


def download(repository: str, file: str, work: Path) -> Path:
    """Gets one file into `work`, going on from whatever part of it is there."""
    # Imported late, so that a cached model costs no time.
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    revision = REVISIONS.get(repository)
    url = hf_hub_url(repository, file, revision=revision)
    remote = get_hf_file_metadata(url)
    # Plain HTTP does not serve the very largest files.
    if not remote.etag or remote.size is None or remote.size > constants.MAX_HTTP_DOWNLOAD_SIZE:
        return Path(hf_hub_download(repository, file, revision=revision, local_dir=work / "whole"))

    # hf_hub_download deletes what it has when it is stopped, so this calls the function under it.
    # The name follows the content, so that a file that has changed since starts afresh.
    path = work / f"{quote(remote.etag, safe='')}.part"
    constants.DOWNLOAD_CHUNK_SIZE = 1 << 16  # a stop loses the chunk that is on its way
    # Offsets in a compressed reply would not be those of the file.
    headers = {**build_hf_headers(), "Accept-Encoding": "identity"}
    with path.open("ab") as part:
        http_get(
            url,
            part,
            resume_size=part.tell(),
            expected_size=remote.size,
            headers=headers,
            displayed_filename=file,
        )
    return path


def download_and_convert(repository: str, files: list[str], work: Path) -> Path:
    for module in "torch", "transformers", "scikit_build_core":
        importlib.import_module(module)  # a missing one is reported before the download
    inputs = [file for file in files if file.endswith(CONVERTER_INPUTS) and "/" not in file]
    paths = [download(repository, file, work) for file in inputs]
    # The converter names the model after its folder.
    folder = work / "inputs" / repository.rpartition("/")[2]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for file, path in zip(inputs, paths, strict=True):
        (folder / file).symlink_to(path.resolve())
    try:
        convert(folder, work / "model.gguf")
    except (Exception, SystemExit):
        shutil.rmtree(work)  # a model that cannot be converted should not keep its room
        raise
    return work / "model.gguf"


def fetch(name: str, gguf: Path) -> None:
    from huggingface_hub import list_repo_files

    repository, _, quant = name.partition(":")
    files = list_repo_files(repository, revision=REVISIONS.get(repository))
    ggufs = [file for file in files if file.endswith(".gguf")]
    chosen = pick_gguf(ggufs, quant) if ggufs or quant else None
    work = gguf.with_suffix(".partial")
    work.mkdir(parents=True, exist_ok=True)
    # Two runs would append to the same files. The lock lasts until this process ends.
    fcntl.flock(os.open(work, os.O_RDONLY), fcntl.LOCK_EX)
    if gguf.exists():
        return
    print(f"Downloading {name}", file=sys.stderr)
    if chosen:
        download(repository, chosen, work).rename(gguf)
    else:
        download_and_convert(repository, files, work).rename(gguf)
    shutil.rmtree(work)


def stop(number: int, _frame: object) -> None:
    """Ends the process at once, since a library might catch or print an exception."""
    for each in STOP_SIGNALS:
        signal.signal(each, signal.SIG_IGN)  # the command passes on a signal that came here too
    with contextlib.suppress(OSError):  # after a hang-up there is no terminal
        start = b"\n" if os.isatty(2) else b""
        os.write(2, start + b"tokendraw: the download was stopped; run it again to resume\n")
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="OWNER/NAME[:QUANT]")
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    for name in parser.parse_args().names:
        gguf = CACHE / "models" / f"{name.replace('/', '--')}.gguf"
        try:
            if not gguf.exists():
                fetch(name, gguf)
        except Exception as error:
            cause = " ".join(str(error).split())
            if isinstance(error, ModuleNotFoundError):
                cause += f"; {sys.executable} needs {NEEDS}"
            parser.exit(2, f"tokendraw: cannot get the model {name!r}: {cause}\n")


if __name__ == "__main__":
    main()
