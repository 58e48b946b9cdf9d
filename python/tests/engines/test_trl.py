"""The GRPO example, with the real TRL. `make test-trl` installs that, and runs this."""

import pytest
import torch

pytest.importorskip("trl")

import grpo

import manual
import tokendraw


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("grpo"))
    return grpo.make_trainer("HuggingFaceTB/SmolLM2-135M-Instruct", 3, folder)


def test_the_roll_out_and_the_trainer_agree_on_the_same_logits(trainer):
    prompts = trainer.processing_class(grpo.PROMPTS)["input_ids"]
    output = trainer.roll_out(prompts, output_logits=True)
    logits = torch.stack(output.logits, dim=1)
    tokens = output.sequences[:, -logits.shape[1] :]
    drawn = output.kept.logprobs_of(tokens)
    live = output.kept.sizes > 0
    assert output.kept.sizes.max() > 50
    for kept in (output.kept, None):
        scores = tokendraw.score(
            logits, tokens, kept, prompts, dialect="transformers", **grpo.SETTINGS
        )
        assert scores.logprobs.numpy()[live].tolist() == drawn[live].tolist()


def test_training_scores_each_roll_out_as_it_was_drawn_and_moves_the_weights(trainer, monkeypatch):
    gaps = []
    compute_loss = trainer._compute_loss

    def watched(model, inputs):
        ids, mask = (
            torch.cat([inputs[f"prompt_{part}"], inputs[f"completion_{part}"]], dim=1)
            for part in ("ids", "mask")
        )
        with torch.no_grad():
            logprobs, _, _ = trainer._get_per_token_logps_and_entropies(
                model, ids, mask, inputs["completion_ids"].shape[1], inputs["sampling_mask"]
            )
        gaps.append(float((logprobs - inputs["sampling_per_token_logps"]).abs().max()))
        return compute_loss(model, inputs)

    monkeypatch.setattr(trainer, "_compute_loss", watched)
    before = trainer.model.lm_head.weight.detach().clone()
    trainer.train()
    # A whole sequence at once rounds the logits otherwise than a token at a time.
    assert len(gaps) == 3
    assert max(gaps) < 1e-3
    after = trainer.model.lm_head.weight
    assert after.isfinite().all()
    assert not torch.equal(before, after)


def test_the_manuals_examples():
    manual.run_all("trl")
