"""Which part of each running request is tokendraw's, and which is handed to vLLM's sampler."""

import copy
import enum
from typing import Any

import numpy as np
from vllm.tokenizers import cached_tokenizer_from_config

from tokendraw import _vllm_request as requests
from tokendraw._vllm_sequences import History, Sequences
from tokendraw._vllm_switch import is_switched_on, server_defaults, wraps

# A longer list of top or kept tokens is made by vLLM, from whole rows.
_LONGEST_LIST = 256
_STOPS = "stop_token_ids"  # which min_tokens bans


class Drawer(enum.IntEnum):
    tokendraw = 0
    watermark = 1  # vLLM's, from the row that our stages leave
    vllm = 2


class Roster:
    """Follows the requests of one of vLLM's samplers. The arrays have an entry for each slot."""

    def __init__(self, sampler: Any, config: Any, has_other_processors: bool) -> None:
        states = sampler.req_states
        self._sampler, self._config = sampler, config
        self._serves_all, self._defaults = is_switched_on(), server_defaults()
        self._has_other_processors = has_other_processors
        self._histories: dict[int, History] = {}
        self.sequences = Sequences(
            states.vocab_size,
            states.max_num_reqs,
            states.max_model_len,
            states.device,
            # This takes a moment, which a request would take from all the others.
            requests.vocabulary_of(
                cached_tokenizer_from_config(config.model_config),
                config.model_config.try_get_generation_config(),
            ),
        )
        # The step whose memory vLLM measures is to be the largest: one in which both samplers run.
        self.drawers = np.resize([Drawer.tokendraw, Drawer.vllm], states.max_num_reqs)
        self.most_kept = np.zeros(states.max_num_reqs, np.int32)  # 0 without sampling masks
        # Whether a step needs nothing of vLLM's sampler for this request.
        self.is_direct = np.zeros(states.max_num_reqs, bool)
        self.refusals: dict[int, str] = {}
        self._follow(states, sampler.sampling_states)

    def _follow(self, states: Any, sampling_states: Any) -> None:
        @wraps(states, "add_request")
        def _keep_history(original: Any, req_id: str, *arguments: Any, **keywords: Any) -> None:
            """A sampler is shown only the device's copy, which the host would have to wait for."""
            original(req_id, *arguments, **keywords)
            slot = states.req_id_to_index[req_id]
            tokens = arguments[1] if len(arguments) > 1 else keywords["all_token_ids"]
            sizes = int(states.prompt_len.np[slot]), int(states.max_seq_len[slot])
            self._histories[slot] = History(tokens, *sizes)

        @wraps(states, "remove_request")
        def _free_sequence(original: Any, req_id: str) -> Any:
            if (slot := original(req_id)) is not None:
                self.sequences.leave(slot)
                self.refusals.pop(slot, None)
            return slot

        @wraps(sampling_states, "add_request")
        def _hide_cuts(original: Any, slot: int, params: Any) -> Any:
            """vLLM scales no row at 0 or 1. At 0 its drafter is greedy, which suits our draw."""
            if self.drawers[slot] != Drawer.vllm:
                temperature = float(self.drawers[slot] == Drawer.watermark)
                params = _replaced(params, requests.CUTS | {"temperature": temperature})
            return original(slot, params)

    def add_request(self, add_to_vllm: Any, slot: int, params: Any) -> None:
        history = self._histories.pop(slot, None)
        self.refusals.pop(slot, None)
        self.is_direct[slot] = False
        if history is None:  # vLLM is measuring memory
            add_to_vllm(slot, params)
            return
        self.drawers[slot], request = Drawer.tokendraw, None
        try:
            request, params = self._divide(slot, params)
        except ValueError as error:
            self.refusals[slot] = str(error)
        add_to_vllm(slot, params)
        if request is not None:
            self._join(slot, request, history, params)

    def _divide(self, slot: int, params: Any) -> tuple[requests.Settings | None, Any]:
        """Returns tokendraw's request, if it has one, and what is left for vLLM."""
        config = self._config
        settings = requests.settings_of(params, self._defaults)
        is_random = params.temperature != 0
        is_watermarked = bool(config.watermark_config and params.watermarking and is_random)
        # vLLM's ratio test accepts more of a drafter's random tokens than our draw would.
        drafting = getattr(config.speculative_config, "draft_sample_method", None)
        if settings:
            requests.check_combination(params, settings, config, is_watermarked)
        elif (
            not self._serves_all
            or is_watermarked
            or params.trace_decode_token_ids is not None
            or (is_random and drafting == "probabilistic")
        ):
            self.drawers[slot] = Drawer.vllm
            return None, params
        if is_watermarked:
            self.drawers[slot] = Drawer.watermark
        edits = requests.edits_of(params)
        if edits and self._vllm_edits(params, edits, settings):
            edits = {}
        left = _replaced(params, requests.EDITS) if edits else params
        return requests.request_of(params, edits, settings), left

    def _vllm_edits(
        self, params: Any, edits: requests.Settings, settings: requests.Settings
    ) -> bool:
        """Whether vLLM applies the request's bias, bans and penalties, before our stages."""
        return (
            not self._serves_all
            # These run after those edits, and before ours.
            or self._has_other_processors
            or params.thinking_token_budget is not None
            # It spares a stop token that is all that the grammar allows.
            or ("min_tokens" in edits and params.structured_outputs is not None)
            # Both are to apply, and one would replace the other.
            or bool(settings and requests.names_in(settings) & {*requests.names_in(edits), _STOPS})
        )

    def _join(self, slot: int, request: requests.Settings, history: History, params: Any) -> None:
        sampler = self._sampler
        top = sampler.sampling_states.num_logprobs[slot]
        reports = top >= 0 or bool(params.logprob_token_ids)
        reports_rows = reports and sampler.logprobs_mode.startswith("processed")
        # vLLM gives a request without a seed one on which the ranks agree.
        seed = int(sampler.sampling_states.seeds.np[slot])
        try:
            most_kept = self.sequences.join(slot, request, history, seed, reports_rows)
        except Exception as error:  # a tokenizer may raise anything, which would stop the server
            self.refusals[slot] = str(error)
            return
        self.most_kept[slot] = most_kept if sampler.return_sampling_mask else 0
        self.is_direct[slot] = (
            self.drawers[slot] == Drawer.tokendraw
            and not (reports and sampler.logprobs_mode.endswith("logits"))
            and max(top, self.most_kept[slot]) <= _LONGEST_LIST
            and not params.logprob_token_ids
            and not sampler.compute_nans
            and not sampler.needs_logits_processing[slot]
            and not self.sequences.has_twin[slot]
        )

    def reasons(self, slots: Any) -> dict[int, str]:
        """Why the requests at these rows of a step could not join."""
        if not self.refusals:
            return {}
        return {row: why for row, slot in enumerate(slots) if (why := self.refusals.get(slot))}


def _replaced(params: Any, fields: dict[str, Any]) -> Any:
    changed = copy.copy(params)
    for name, value in fields.items():
        setattr(changed, name, value)
    return changed
