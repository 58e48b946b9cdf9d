"""Small batches for the tests that run on every back end. They download nothing."""

import torch

from tokendraw import Sampler

N_VOCAB = 1000
REQUESTS = [
    {"top_k": 50, "top_p": 0.9, "temperature": 0.8},
    {"min_p": 0.05, "repeat_penalty": 1.3, "dry_multiplier": 0.8},
    {"mirostat": 2},
    {"xtc_probability": 0.5, "no_repeat_ngram_size": 2},
]


def logits_for(backend, seed=0, dtype=torch.float32, n_rows=4):
    rows = torch.randn(n_rows, N_VOCAB, generator=torch.Generator().manual_seed(seed)) * 3
    return rows.to("cuda" if backend == "cuda" else "cpu", dtype)


def samplers(**options):
    return [
        Sampler(N_VOCAB, request, prompt=[1, 2, 3, 1, 2], seed=seed, **options)
        for seed, request in enumerate(REQUESTS)
    ]


def sample_each(singles, logits):
    return [single.sample(row) for single, row in zip(singles, logits.cpu(), strict=True)]


def table_model(backend, seed):
    """Logits that depend on the last token alone."""
    table = logits_for(backend, seed, n_rows=7)
    return lambda tokens: table[torch.as_tensor(tokens, device=table.device).long() % 7]


def plain_text(sampler, model, count):
    for _ in range(count):
        sampler.sample(model(sampler.history[-1]).cpu())
    return sampler.history
