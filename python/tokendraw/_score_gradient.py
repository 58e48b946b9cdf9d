"""The gradient of `score`. It runs the stages again, so the forward pass saves only the logits.

Which tokens survive is held fixed, and so is what mirostat and adaptive-p have learnt. The rest is
the chain rule, from the final softmax back through each stage that changes a logit.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from tokendraw import _schema
from tokendraw._replay import Replay, Step

# The edits that multiply logits. Any other only adds to them, or bans.
_SCALING_EDITS = next(each.stages for each in _schema.SETTINGS if each.name == "repeat_penalty")
# Beside a logit of this size, what an edit adds is lost in rounding.
_HUGE = 2.0**80
# Its exponential is 0 in any precision, and arithmetic on it makes no NaN.
_REMOVED = -1e4


class Score(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, logits: Tensor, replay: Replay) -> tuple[Tensor, Tensor, Tensor]:
        logprobs, entropy, ranks = replay.scores(logits.detach())
        ctx.replay = replay
        ctx.save_for_backward(logits, logprobs.isfinite())
        ctx.mark_non_differentiable(ranks)
        ctx.set_materialize_grads(False)
        return logprobs, entropy, ranks

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor, None]:
        (logits, survived), replay = ctx.saved_tensors, ctx.replay
        of_logprobs, of_entropy, _ = upstream
        # Whatever the loss made of a log-probability of -inf, that has no gradient.
        of_logprobs = torch.where(survived, 0.0 if of_logprobs is None else of_logprobs, 0.0)
        n_vocab = replay.n_vocab
        gradient = logits.new_empty(logits.shape)
        gradient[..., n_vocab:] = 0
        gradient[torch.from_numpy(replay.tokens < 0)] = 0
        for step in replay.steps(logits.detach()):
            weights = None if of_entropy is None else of_entropy[step.index]
            rows = _of_step(step, of_logprobs[step.index], weights)
            gradient[..., :n_vocab][step.index] = rows.to(gradient.dtype)
        return gradient, None


def _of_step(step: Step, of_logprobs: Tensor, of_entropy: Tensor | None) -> Tensor:
    chain = step.chain
    final = step.rows_before(len(chain.stages))
    rows = _through_softmax(final, torch.as_tensor(step.tokens), of_logprobs, of_entropy)
    for index, name in reversed(list(enumerate(chain.stages))):
        if chain.reads_survivors(index):
            rows = _through_shaping(_SHAPING[name], step, index, rows)
        elif name == "temperature" and chain.settings[name] > 0:
            rows /= chain.settings[name]
        elif name in _SCALING_EDITS and chain.settings["repeat_penalty"] != 1:
            # Each logit's slope depends only on its sign, so the stage itself can be asked for it.
            probe = torch.where(step.rows_before(index) > 0, _HUGE, -_HUGE)
            rows *= step.apply(index, probe).div_(probe).nan_to_num_(0, 0, 0)
    if chain.learns:
        step.scores()  # The runs of parts of the chain have made it forget this token.
    # A row that failed, or that has a logit of +inf, has no gradient.
    return rows.nan_to_num_(0, 0, 0)


def _through_softmax(
    logits: Tensor, tokens: Tensor, of_logprobs: Tensor, of_entropy: Tensor | None
) -> Tensor:
    rows = logits.softmax(-1)
    if of_entropy is None:
        rows *= -of_logprobs[:, None]
    else:
        # The entropy's slope is -p * (log p + entropy).
        terms = logits.log_softmax(-1).clamp_(min=_REMOVED).mul_(rows)
        entropy = -terms.sum(-1)
        rows *= -(of_logprobs + of_entropy * entropy)[:, None]
        rows.addcmul_(terms, -of_entropy[:, None])
    return rows.scatter_add_(1, tokens.to(rows.device).long()[:, None], of_logprobs[:, None])


# A stage that depends on all the survivors, stated again so that PyTorch can differentiate it. It
# gets the logits less their largest, which of them survive, the settings, and the stage's output.
_Formula = Callable[[Tensor, Tensor, Mapping[str, Any], Callable[[], Tensor]], Tensor]


def _through_shaping(formula: _Formula, step: Step, index: int, upstream: Tensor) -> Tensor:
    logits = step.rows_before(index).double()
    live = logits.isfinite()
    with torch.enable_grad():
        gaps = logits.requires_grad_() - logits.amax(-1, keepdim=True)
        gaps = torch.where(live, gaps, _REMOVED)
        shaped = formula(gaps, live, step.chain.settings, lambda: step.rows_before(index + 1))
    return torch.autograd.grad(shaped, logits, upstream.double())[0].float()


def _dynamic_temperature(
    gaps: Tensor, live: Tensor, settings: Mapping[str, Any], _: Callable[[], Tensor]
) -> Tensor:
    low = max(settings["temperature"] - settings["dynatemp_range"], 0)
    high = settings["temperature"] + settings["dynatemp_range"]
    logprobs = gaps.log_softmax(-1)
    entropy = -(logprobs.exp() * logprobs).sum(-1, keepdim=True)
    share = entropy / live.sum(-1, keepdim=True).clamp(min=2).double().log()
    chosen: Tensor = low + (high - low) * share.clamp(min=1e-30) ** settings["dynatemp_exponent"]
    return gaps / chosen.clamp(min=1e-30)


def _smoothing(
    gaps: Tensor, live: Tensor, settings: Mapping[str, Any], _: Callable[[], Tensor]
) -> Tensor:
    factor, curve = float(settings["smoothing_factor"]), float(settings["smoothing_curve"])
    return factor / 2 * gaps * gaps * (curve - 3 + (curve - 1) * gaps)


def _skew(
    gaps: Tensor, live: Tensor, settings: Mapping[str, Any], _: Callable[[], Tensor]
) -> Tensor:
    """ln(c^a - b^a), for the shares b before a token and c up to it."""
    power = math.exp(settings["skew"])
    weights = torch.where(live, gaps.clamp(min=-300).exp(), 0)
    before = torch.nn.functional.pad(weights.cumsum(-1)[:, :-1], (1, 0))
    # Each `where` on an input keeps the branch that is not taken from making a NaN.
    follows = live & (before > 0)
    log_ratio = -torch.log1p(torch.where(follows, weights, 1) / torch.where(follows, before, 1))
    rest = torch.where(follows, torch.log(-torch.expm1(power * log_ratio)), 0)
    shares = torch.where(live, before + weights, 1) / weights.sum(-1, keepdim=True)
    return power * shares.log() + rest


def _adaptive_p(
    gaps: Tensor, live: Tensor, settings: Mapping[str, Any], output: Callable[[], Tensor]
) -> Tensor:
    width, sharpness = 0.3, 10
    probabilities = gaps.softmax(-1)
    # The aim is the sequence's own state. The output tells how far each probability is from it, so
    # it lies on one side of the likeliest token or the other, and only one side fits the rest.
    loss = torch.where(live, output().double() / -sharpness, 0)
    distances = width * (loss + (loss * loss + 4 * loss).sqrt()) / 2
    known = probabilities.detach()
    likeliest, best = known.max(-1, keepdim=True)
    below, above = (likeliest + side * distances.gather(1, best) for side in (-1, 1))
    misfits = [
        (((known - aim).abs() - distances).abs() * live).sum(-1, True) for aim in (below, above)
    ]
    scaled = (probabilities - torch.where(misfits[0] < misfits[1], below, above)).abs() / width
    return -sharpness * scaled * scaled / (1 + scaled)


_SHAPING: dict[str, _Formula] = {
    "temperature": _dynamic_temperature,
    "smoothing": _smoothing,
    "skew": _skew,
    "adaptive_p": _adaptive_p,
}
