"""Gets models from huggingface.co as CACHE/models/OWNER--NAME.gguf.

A repository of GGUF files gives its Q4_K_M file, or the one that OWNER/NAME:QUANT names. A
repository of safetensors goes through llama.cpp's converter.
"""

import argparse
import importlib
import logging
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from llama_source import CACHE, llama_source

CONVERTER_INPUTS = ["*.safetensors", "*.json", "*.txt", "*.model", "*.jinja"]


def convert(folder: Path, gguf: Path) -> None:
    sys.path.insert(0, str(llama_source()))
    converter = importlib.import_module("convert_hf_to_gguf")

    # The converter fails on the causal masks that GPT-2 checkpoints store beside their weights.
    keep = converter.GPT2Model.filter_tensors

    def without_masks(item: tuple[str, Any]) -> Any:
        return None if item[0].endswith((".attn.bias", ".attn.masked_bias")) else keep(item)

    converter.GPT2Model.filter_tensors = staticmethod(without_masks)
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


def fetch(name: str, gguf: Path) -> None:
    # Imported late, so that a cached model costs no time.
    from huggingface_hub import hf_hub_download, list_repo_files, snapshot_download

    repository, _, quant = name.partition(":")
    files = [file for file in list_repo_files(repository) if file.endswith(".gguf")]
    gguf.parent.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=gguf.parent) as work:
        folder = Path(work, repository.rpartition("/")[2])
        if files or quant:
            result = Path(hf_hub_download(repository, pick_gguf(files, quant), local_dir=folder))
        else:
            snapshot_download(repository, allow_patterns=CONVERTER_INPUTS, local_dir=folder)
            result = Path(work, "model.gguf")
            convert(folder, result)
        result.rename(gguf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="OWNER/NAME[:QUANT]")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    for name in parser.parse_args().names:
        gguf = CACHE / "models" / f"{name.replace('/', '--')}.gguf"
        try:
            if not gguf.exists():
                fetch(name, gguf)
        except Exception as error:
            cause = " ".join(str(error).split())
            parser.exit(2, f"tokendraw: cannot get the model {name!r}: {cause}\n")


if __name__ == "__main__":
    main()
