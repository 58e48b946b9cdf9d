"""Trains a small model for a few GRPO steps with TRL, on roll-outs that tokendraw draws.

The roll-out cuts with top-p, so the policy that wrote the text is not the model's plain softmax.
It saves each token's kept set, and the trainer scores the tokens within those sets.
"""

import argparse
import tempfile
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

import tokendraw
import tokendraw.transformers

# top_k is 50 in transformers unless it is set.
SETTINGS: dict[str, Any] = {"temperature": 0.9, "top_k": 0, "top_p": 0.9, "repetition_penalty": 1.1}
PROMPTS = ["The weather today is", "My favourite animal is", "Yesterday we went", "She said that"]


class Trainer(GRPOTrainer):
    """Replaces the two methods in which TRL 1.21 draws tokens and scores them."""

    def roll_out(self, prompt_ids: list[list[int]], **options: Any) -> Any:
        inputs = self.processing_class.pad(
            {"input_ids": prompt_ids}, padding_side="left", return_tensors="pt"
        )
        return self.model.generate(
            **inputs.to(self.model.device),
            max_new_tokens=self.args.max_completion_length,
            return_dict_in_generate=True,
            output_kept=True,
            **options,
        )

    def _generate_single_turn(self, prompt_ids: list[list[int]], *_: Any) -> tuple[Any, ...]:
        output = self.roll_out(prompt_ids)
        tokens = output.sequences[:, -output.kept.shape[1] :]
        logprobs = output.kept.logprobs_of(tokens)
        # A sequence that has ended has empty sets.
        lengths = list(enumerate((output.kept.sizes > 0).sum(axis=1)))
        return (
            [tokens[row, :length].tolist() for row, length in lengths],
            [logprobs[row, :length].tolist() for row, length in lengths],
            [[one.ids.tolist() for one in output.kept[row, :length]] for row, length in lengths],
        )

    def _get_per_token_logps_and_entropies(
        self,
        model: Any,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        logits_to_keep: int,
        sampling_mask: torch.Tensor | None = None,
        **_: Any,
    ) -> tuple[Any, ...]:
        output = model(input_ids, attention_mask, logits_to_keep=logits_to_keep + 1)
        ids = input_ids.masked_fill(attention_mask == 0, -1)
        prompts, tokens = ids[:, :-logits_to_keep], ids[:, -logits_to_keep:]
        scores = tokendraw.score(
            output.logits[:, :-1],
            tokens,
            sampling_mask,
            prompts,
            dialect="transformers",
            **SETTINGS,
        )
        return scores.logprobs, scores.entropy, None


def count_the(completions: list[str], **_: Any) -> list[float]:
    """A toy reward."""
    return [float(text.lower().split().count("the")) for text in completions]


def make_trainer(model: str, steps: int, folder: str) -> Trainer:
    config = GRPOConfig(
        folder,
        max_steps=steps,
        learning_rate=2e-5,
        per_device_train_batch_size=8,
        num_generations=4,
        max_completion_length=16,
        use_cpu=not torch.cuda.is_available(),
        bf16=False,
        gradient_checkpointing=False,
        disable_dropout=True,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = Trainer(model, count_the, config, Dataset.from_dict({"prompt": PROMPTS}))
    tokendraw.transformers.install(trainer.model, seed=0, **SETTINGS)
    return trainer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_trainer(arguments.model, arguments.steps, scratch).train()
