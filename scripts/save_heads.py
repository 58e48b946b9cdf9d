"""Saves real output layers for the benchmarks, into a folder for each model.

weight.npy, bias.npy   the layer, in f16 and f32; one zero stands for no bias
calibration.npy        its hidden states on tokendraw's calibration text
states.npy             those on other text: prose about Python, C++, and a licence
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

from llama_source import llama_source
from tokendraw._core import CALIBRATION_TEXT

MODELS = {
    "SmolLM2": (AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "gpt2": (AutoModelForCausalLM, "openai-community/gpt2"),
    "xlm-roberta": (AutoModelForMaskedLM, "FacebookAI/xlm-roberta-base"),
}
PIECE = 256


def save(folder: Path, kind: type[AutoModelForCausalLM], name: str, texts: list[str]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = kind.from_pretrained(name, dtype=torch.float32)
    layer = model.get_output_embeddings()
    seen: list[torch.Tensor] = []

    def keep(_: object, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        seen.append(inputs[0][0, 1:])
        return inputs[0][:, -1:]

    def states_of(text: str, most: int, masks: bool = False) -> torch.Tensor:
        seen.clear()
        ids = torch.tensor(tokenizer.encode(text, verbose=False)[:most])
        for piece in ids.split(PIECE):
            # A masked model is sure of a token that it can see.
            if masks:
                piece[1::4] = tokenizer.mask_token_id
            model(piece[None])
        return torch.cat(seen)

    layer.register_forward_pre_hook(keep)
    masks = kind is AutoModelForMaskedLM
    states = [states_of(text, PIECE, masks)[::4] for text in texts]
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "weight.npy", layer.weight.detach().half())
    np.save(folder / "bias.npy", torch.zeros(1) if layer.bias is None else layer.bias.detach())
    np.save(folder / "calibration.npy", states_of(CALIBRATION_TEXT, 2048, masks))
    np.save(folder / "states.npy", torch.cat(states))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    source = Path(llama_source())
    code = (source / "src/llama-batch.cpp").read_text()[9000:]
    texts = [topics["exceptions"], code, (source / "LICENSE").read_text()]
    with torch.no_grad():
        for short, (kind, name) in MODELS.items():
            save(folder / short, kind, name, texts)


if __name__ == "__main__":
    main()
