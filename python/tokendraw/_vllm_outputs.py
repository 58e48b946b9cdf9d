"""A step's results on their way to vLLM's scheduler.

vLLM calls `to_cpu_nonblocking` on an output at once, and `tolists` when the copy has arrived. These
classes stand in for its own, so what is left to do on the host never waits for the device.
"""

import itertools
import logging
from typing import Any, NamedTuple

import numpy as np
import torch
from vllm.outputs import RequestError
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import LogprobsLists, SamplingMaskLists

from tokendraw._vllm_calls import Report
from tokendraw._vllm_switch import wraps

_logger = logging.getLogger("vllm.tokendraw")
_NO_TOKEN = "its logits have a NaN, or every token is banned"


class Scores(NamedTuple):
    """In place of LogprobsTensors."""

    report: Report
    words: torch.Tensor
    n_positions: int  # for each request

    def to_cpu_nonblocking(self) -> "Scores":
        return Scores(self.report, self.words.to("cpu", non_blocking=True), self.n_positions)

    def tolists(self) -> LogprobsLists:
        """Each row has the drawn token, and then the top ones."""
        draws: Any = self.report.read(self.words.numpy())
        ids, logprobs = draws.tokens[:, None].copy(), draws.logprobs[:, None].copy()
        if draws.top is not None:
            ids = np.hstack([ids, draws.top.ids])
            logprobs = np.hstack([logprobs, draws.top.logprobs])
            # Where few tokens survive, vLLM fills the list with others, at minus infinity.
            for row in np.flatnonzero((draws.n_top > 0) & (draws.n_top < self.report.top)):
                end = 1 + draws.n_top[row]
                others = itertools.filterfalse(set(ids[row, :end]).__contains__, itertools.count())
                ids[row, end:] = list(itertools.islice(others, ids.shape[1] - end))
                logprobs[row, end:] = -np.inf
        starts = list(range(0, len(ids) + 1, self.n_positions)) if self.n_positions > 1 else None
        return LogprobsLists(ids, logprobs, draws.ranks.copy(), starts)


class KeptLists(NamedTuple):
    """In place of SamplingMaskTensors, for a step without drafts."""

    report: Report
    words: torch.Tensor

    def to_cpu_nonblocking(self) -> "KeptLists":
        return KeptLists(self.report, self.words.to("cpu", non_blocking=True))

    def tolists(self, n_sampled: Any) -> SamplingMaskLists:
        draws: Any = self.report.read(self.words.numpy())
        sizes = np.where(draws.tokens >= 0, draws.n_kept, 0)
        is_kept = np.arange(self.report.kept) < sizes[:, None]
        ids = np.sort(np.where(is_kept, draws.kept.ids, np.iinfo(np.int32).max))
        return SamplingMaskLists(ids[is_kept], np.append(0, sizes.cumsum()))


class Outcome(NamedTuple):
    """Wraps the sampling masks, or takes their place. vLLM has no output for a failed row."""

    tokens: torch.Tensor  # [request, position]; -1 where the row failed
    reasons: dict[int, str]  # why the requests at these rows could not join
    masks: Any = None

    def to_cpu_nonblocking(self) -> "Outcome":
        masks = None if self.masks is None else self.masks.to_cpu_nonblocking()
        return Outcome(self.tokens.to("cpu", non_blocking=True), self.reasons, masks)

    def tolists(self, n_sampled: Any) -> Any:
        masks = None if self.masks is None else self.masks.tolists(n_sampled)
        tokens = self.tokens.numpy()
        last = tokens[np.arange(len(tokens)), n_sampled - 1]
        failed = np.flatnonzero((last < 0) & (n_sampled > 0)).tolist()
        if not failed:
            return masks
        return Failures({row: self.reasons.get(row, _NO_TOKEN) for row in failed}, masks)


class Failures(NamedTuple):
    """To unpickle it, the scheduler's process imports this module, and so gets the hook below."""

    reasons: dict[int, str]  # by row
    masks: Any


@wraps(Scheduler, "update_from_output")
def _end_failed_requests(original: Any, scheduler: Any, scheduled: Any, output: Any) -> Any:
    failures = output.sampling_masks
    if isinstance(failures, Failures):
        output.sampling_masks = failures.masks
        for row, reason in failures.reasons.items():
            name = output.req_ids[row]
            _logger.error("tokendraw ends request %s: %s", name, reason)
            output.sampled_token_ids[row] = []
            output.prompt_logprobs_dict.pop(name, None)
            output.prompt_token_id_logprobs_dict.pop(name, None)
            # The scheduler ends these with an error. Newer releases give the client the reason.
            errors = scheduler.grammar_compile_error_reqs
            if isinstance(errors, set):
                errors.add(name)
            else:
                errors[name] = RequestError("sampling_error", f"tokendraw: {reason}")
    return original(scheduler, scheduled, output)
