"""Tiny transformers models with random weights, each with a batch of two inputs."""

import copy
import functools
from typing import Any, NamedTuple

import tokenizers
import torch
import transformers

N_VOCAB = 96
PAD, START, END = 0, 1, 2
IMAGE = N_VOCAB - 1
SPECIAL = {"pad_token_id": PAD, "bos_token_id": START, "eos_token_id": END}
DETAILED = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
PROMPTS = torch.tensor([[5, 6, 7, 5, 6], [9, 8, 9, 8, 7]])
LAYERS = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VISION = LAYERS | {"image_size": 8, "patch_size": 4, "initializer_range": 0.3}
SEQ2SEQ = {
    "vocab_size": N_VOCAB,
    "d_model": 16,
    "init_std": 0.4,
    "decoder_start_token_id": START,
    **SPECIAL,
    **{
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
    },
}


class Subject(NamedTuple):
    model: Any
    inputs: dict

    def generate(self, n_rows=2, **options):
        inputs = {name: tensor[:n_rows] for name, tensor in self.inputs.items()}
        if "generation_config" not in options:
            options.setdefault("max_new_tokens", 8)
        return self.model.generate(**inputs | options)


def make(kind, seed=0):
    """A fresh copy, which a test may change."""
    return copy.deepcopy(_built(kind, seed))


def tokenizer(n_vocab=N_VOCAB, shift=0):
    """Its words are w3, w4 and so on. `shift` gives the same words other ids."""
    words = [f"w{number}" for number in range(3, n_vocab)]
    words = ["<pad>", "<s>", "</s>", *words[shift:], *words[:shift]]
    model = tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "w3")
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", bos_token="<s>", eos_token="</s>"
    )


@functools.cache
def _built(kind, seed):
    torch.set_num_threads(1)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model, inputs = _BUILDERS[kind]()
    return Subject(model.eval(), inputs)


def _text(prompts=PROMPTS):
    return {"input_ids": prompts, "attention_mask": torch.ones_like(prompts)}


def _pictured(n_image_tokens):
    prompts = torch.cat([torch.full((2, n_image_tokens), IMAGE), PROMPTS], dim=1)
    return _text(prompts) | {"pixel_values": torch.randn(2, 3, 8, 8)}


def _llama_config(n_vocab=N_VOCAB):
    return transformers.LlamaConfig(vocab_size=n_vocab, initializer_range=0.4, **LAYERS, **SPECIAL)


def _t5_config():
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_heads": 2, "num_layers": 1}
    return transformers.T5Config(
        vocab_size=N_VOCAB, decoder_start_token_id=START, initializer_factor=2.0, **sizes, **SPECIAL
    )


def _decoder(n_vocab=N_VOCAB):
    return transformers.LlamaForCausalLM(_llama_config(n_vocab)), _text()


def _bart():
    """Its generation config forces the first and the last token, and bans n-grams."""
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(**SEQ2SEQ))
    model.generation_config.update(
        forced_bos_token_id=START, forced_eos_token_id=END, no_repeat_ngram_size=1
    )
    return model, _text()


def _whisper():
    config = transformers.WhisperConfig(
        num_mel_bins=4,
        max_source_positions=8,
        max_target_positions=64,
        suppress_tokens=None,
        begin_suppress_tokens=None,
        **SEQ2SEQ,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=START,
        suppress_tokens=[PAD, *range(N_VOCAB - 5, N_VOCAB)],
        no_timestamps_token_id=N_VOCAB - 5,
        **SPECIAL,
    )
    return model, {"input_features": torch.randn(2, 4, 16)}


def _blip2(text_config):
    config = transformers.Blip2Config(
        vision_config=VISION,
        qformer_config=LAYERS | {"vocab_size": 8, "encoder_hidden_size": 16},
        text_config=text_config.to_dict(),
        num_query_tokens=2,
        image_token_index=IMAGE,
    )
    return transformers.Blip2ForConditionalGeneration(config), _pictured(2)


def _blip():
    text = LAYERS | SPECIAL | {"vocab_size": N_VOCAB, "sep_token_id": END, "initializer_range": 0.4}
    config = transformers.BlipConfig(text_config=text, vision_config=VISION)
    model = transformers.BlipForConditionalGeneration(config)
    return model, {"pixel_values": torch.randn(2, 3, 8, 8)}


def _llava():
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION),
        text_config=_llama_config(),
        image_token_index=IMAGE,
    )
    return transformers.LlavaForConditionalGeneration(config), _pictured(4)


_BUILDERS = {
    "decoder": _decoder,
    "narrow-decoder": lambda: _decoder(N_VOCAB - 16),
    "t5": lambda: (transformers.T5ForConditionalGeneration(_t5_config()), _text()),
    "bart": _bart,
    "whisper": _whisper,
    "llava": _llava,
    # These hand the generation to a model inside them.
    "blip": _blip,
    "blip2": lambda: _blip2(_llama_config()),
    "blip2-t5": lambda: _blip2(_t5_config()),
}
KINDS = [kind for kind in _BUILDERS if kind != "narrow-decoder"]
