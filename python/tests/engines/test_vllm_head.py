"""Screened heads in place of vLLM's own output layer."""

from types import SimpleNamespace

import pytest
import torch

from vllm_runner import make_config

# isort: split
from vllm.config import set_current_vllm_config
from vllm.model_executor.layers.logits_processor import LogitsProcessor
from vllm.model_executor.layers.vocab_parallel_embedding import UnquantizedEmbeddingMethod

from tokendraw import Error, Sampler
from tokendraw._vllm_head import CALIBRATION_ROWS, ScreenedModel

N_VOCAB, PADDED, WIDTH = 2000, 2048, 64
HIDDEN = torch.randn(CALIBRATION_ROWS, WIDTH, generator=torch.Generator().manual_seed(0))


class Model(torch.nn.Module):
    def __init__(self, **options):
        super().__init__()
        with set_current_vllm_config(make_config()):
            self.logits_processor = LogitsProcessor(N_VOCAB, **options)
        weight = torch.randn(PADDED, WIDTH, generator=torch.Generator().manual_seed(1)) / 2
        self.lm_head = SimpleNamespace(
            weight=weight,
            tp_size=1,
            quant_method=UnquantizedEmbeddingMethod(),
            cpu_linear=torch.nn.functional.linear,
        )

    def compute_logits(self, hidden):
        return self.logits_processor(self.lm_head, hidden * 2, self.lm_head.weight[:, 0])

    def load_weights(self, weight):
        self.lm_head.weight.data.copy_(weight)


@pytest.mark.parametrize("options", [{}, {"scale": 0.5, "soft_cap": 20.0}])
def test_it_draws_from_vllms_logits_and_follows_new_weights(options):
    model = Model(**options)
    screened = ScreenedModel(model, HIDDEN[:1], 2, is_draft=False)
    for _ in range(2):
        assert screened.rows(HIDDEN[:1]) is None
        assert screened.rows(HIDDEN) is None
        for seed, hidden in enumerate(HIDDEN[:20, None]):
            ours, stock = (
                Sampler(N_VOCAB, top_k=5, seed=seed).draw(rows, kept=True)
                for rows in (screened.rows(hidden), model.compute_logits(hidden))
            )
            assert ours.token == stock.token
            torch.testing.assert_close(ours.kept.logits, stock.kept.logits)
        model.load_weights(model.lm_head.weight.flip(0))


def test_other_output_layers_are_refused():
    class Shifted(Model):
        def compute_logits(self, hidden):
            return super().compute_logits(hidden) + 1

    split, quantised = Model(), Model()
    split.lm_head.tp_size, quantised.lm_head.quant_method = 2, object()
    for model, cause in [(Shifted(), "plain"), (split, "ranks"), (quantised, "quantised")]:
        with pytest.raises(Error, match=cause):
            ScreenedModel(model, HIDDEN[:1], 2, is_draft=False)
