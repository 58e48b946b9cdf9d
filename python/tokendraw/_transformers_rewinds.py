"""Lets `generate` take a banned phrase back.

transformers' loop only moves forward. So a rewind stops it, crops the model's cache, and starts it
again from the shorter text. A batch's rows share one cache and one length, so the other rows are
made to repeat their tokens until the loop has caught up with them.
"""

from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from tokendraw._arrays import Array
from tokendraw._results import Draws, Status
from tokendraw._transformers_rows import Rows
from tokendraw._transformers_steps import Outcomes

# The model's inputs that can be made again for a text of any length.
_TEXT_INPUTS = {"attention_mask", "position_ids", "past_key_values", "cache"}
_OPTIONS = {"use_cache", "logits_to_keep", "output_attentions", "output_hidden_states"}


class RewindingRows(Rows):
    """Its sequences accept their own draws, and may be ahead of the loop."""

    CAN_REWIND = True

    def __init__(self, *arguments: Any, pad: int | None) -> None:
        super().__init__(*arguments)
        self._pad = pad
        self._outputs: list[list[int]] = [[] for _ in range(len(self._batch))]
        # The details of the positions that the loop may come to again.
        self._details: dict[int, Draws] = {}
        # For each row that has finished, the length of its output.
        self.ends: dict[int, int] = {}
        # The length of output that the loop must go back to.
        self.target: int | None = None

    def draw(
        self,
        input_ids: torch.Tensor,
        scores: Array,
        processed: bool,
        kept: bool = False,
        allowed: torch.Tensor | None = None,
    ) -> Draws:
        position = input_ids.shape[1] - self.prompt_width
        draws = self._batch.draw(scores, allowed, processed=processed, kept=kept)
        if self.target is not None:  # a loop may look at its stopping criteria a step late
            return draws
        ahead = [row for row, output in enumerate(self._outputs) if len(output) > position]
        if ahead and position in self._details:
            _copy_rows(self._details[position], draws, ahead)
        tokens = draws.tokens.tolist()
        accepted = [-1] * len(tokens)
        for row, output in enumerate(self._outputs):
            if len(output) > position:
                tokens[row] = output[position]
            elif row in self.ends:
                tokens[row] = tokens[row] if self._pad is None else self._pad
            elif tokens[row] >= 0:
                output.append(tokens[row])
                accepted[row] = tokens[row]
            elif take_back := -1 - tokens[row]:
                self._batch.roll_back(row, take_back)
                del output[-take_back:]
                self.target = min(len(output), position if self.target is None else self.target)
        self._batch.accept(accepted)
        draws.tokens.copy_(torch.tensor(tokens))
        draws.statuses.masked_fill_(draws.tokens >= 0, int(Status.ok))
        if processed or kept:
            settled = self.n_settled(position)
            self._details = {at: old for at, old in self._details.items() if at >= settled}
            self._details[position] = draws
        return draws

    def n_settled(self, length: int) -> int:
        """How many of the loop's `length` new positions no rewind can reach."""
        running = (row for row in range(len(self._outputs)) if row not in self.ends)
        return min([length, *(len(self._outputs[r]) - self._batch[r].n_held for r in running)])

    def have_ended(self, length: int, device: torch.device) -> torch.Tensor:
        rows = range(len(self._outputs))
        return torch.tensor([self.ends.get(r, length + 1) <= length for r in rows], device=device)


def _copy_rows(source: Any, target: Any, rows: list[int]) -> None:
    if isinstance(source, tuple):
        for pair in zip(source, target, strict=True):
            _copy_rows(*pair, rows)
    elif source is not None:
        target[rows] = source[rows]


class Rewinder:
    """One call's decoding method. Where it cannot rewind, the rows ban a phrase's last token."""

    def __init__(self) -> None:
        self.outcomes: Outcomes | None = None  # set where the draw is ours and can rewind
        self.is_on = False
        self.rows: RewindingRows | None = None

    def __call__(self, model: Any, input_ids: torch.Tensor, **arguments: Any) -> Any:
        # Speculation would not change the text, and its loop cannot be started again.
        for name in ("tokenizer", "assistant_model", "assistant_tokenizer"):
            arguments.pop(name, None)
        own = ("logits_processor", "stopping_criteria", "generation_config", "streamer")
        inputs = {name: value for name, value in arguments.items() if name not in own}
        cache = _croppable_cache(inputs, input_ids) if self.outcomes else None
        if cache is None:
            return model._sample(input_ids, **arguments)
        self.is_on = True
        streamer = arguments.pop("streamer", None)
        criteria = _Criteria(arguments["stopping_criteria"], self, streamer)
        arguments |= {"stopping_criteria": criteria, **cache}
        output = self._run(model, input_ids, arguments, next(iter(cache.values())))
        if streamer is not None:
            criteria.stream(getattr(output, "sequences", output)[:, input_ids.shape[1] :])
            streamer.end()
        return output

    def _run(self, model: Any, prompts: torch.Tensor, arguments: dict[str, Any], cache: Any) -> Any:
        output = model._sample(prompts, **arguments)
        arguments["generation_config"].prefill_chunk_size = None
        while self.rows and self.outcomes and (length := self.rows.target) is not None:
            self.rows.target = None
            self.outcomes.rewind(length, self.rows.have_ended(length, prompts.device))
            text = getattr(output, "sequences", output)[:, : prompts.shape[1] + length]
            cache.crop(text.shape[1] - 1 - cache.get_seq_length())
            later = model._sample(text, **(arguments | _inputs_for(arguments, prompts, length)))
            output = _joined(output, later, length)
        return output


class _Criteria(transformers.StoppingCriteriaList):  # type: ignore[misc]
    """Stops the loop for a rewind, keeps finished rows finished, and streams what is settled."""

    def __init__(self, criteria: Any, rewinder: Rewinder, streamer: Any) -> None:
        super().__init__(criteria)
        self._criteria, self._rewinder, self._streamer = criteria, rewinder, streamer
        self._n_streamed = 0

    def __call__(self, input_ids: torch.Tensor, scores: Any, **kwargs: Any) -> torch.Tensor:
        rows = self._rewinder.rows
        if rows is None or rows.target is not None:
            return torch.ones_like(input_ids[:, 0], dtype=torch.bool)
        output = input_ids[:, rows.prompt_width :]
        length = output.shape[1]
        for row in self._criteria(input_ids, scores, **kwargs).nonzero().flatten().tolist():
            rows.ends.setdefault(row, length)
        if self._streamer is not None:
            self.stream(output[:, : rows.n_settled(length)])
        return rows.have_ended(length, input_ids.device)

    def stream(self, output: torch.Tensor) -> None:
        for column in output[:, self._n_streamed :].cpu().unbind(1):
            self._streamer.put(column)
            self._n_streamed += 1


def _croppable_cache(inputs: dict[str, Any], prompts: torch.Tensor) -> dict[str, Any] | None:
    """The argument that gives the model a cache which can be cropped, where the call allows one."""
    given = {name for name, value in inputs.items() if value is not None and value is not False}
    mask = inputs.get("attention_mask")
    if given - _TEXT_INPUTS - _OPTIONS or (mask is not None and mask.shape != prompts.shape):
        return None
    name = "cache" if "cache" in given else "past_key_values"
    cache: Any = inputs.get(name)
    if cache is None or type(cache) is not transformers.DynamicCache:
        return None
    kinds = set(map(type, cache.layers))
    if kinds <= {DynamicLayer}:
        return {name: cache}
    # A sliding layer forgets what a rewind needs. The model's mask applies the window anyway.
    is_ours = not getattr(cache, "_is_user_defined", False) and not cache.offloading
    if is_ours and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}:
        return {name: transformers.DynamicCache()}
    return None


def _inputs_for(arguments: dict[str, Any], prompts: torch.Tensor, length: int) -> dict[str, Any]:
    """The model's inputs for the prompts and `length` more tokens."""
    mask = arguments.get("attention_mask")
    mask = torch.ones_like(prompts) if mask is None else mask
    inputs = {"attention_mask": torch.nn.functional.pad(mask, (0, length), value=1)}
    if (positions := arguments.get("position_ids")) is not None:
        later = positions[..., -1:] + torch.arange(1, length + 1, device=positions.device)
        inputs["position_ids"] = torch.cat([positions, later], dim=-1)
    return inputs


def _joined(earlier: Any, later: Any, length: int) -> Any:
    """The outputs of the first `length` steps of one run, and then those of the next run."""
    for name in ("scores", "logits", "attentions", "hidden_states"):
        if (steps := getattr(earlier, name, None)) is not None:
            # The earlier run's first step also describes the prompt, and only its scores are stale.
            n_old = 0 if name == "scores" else 1
            later[name] = steps[: length + n_old] + later[name][n_old:]
    return later
