"""vLLM's model runner without the model: its own loader, request state, batch and samplers.

Without a GPU, Triton's interpreter runs their kernels.
"""

import dataclasses
import os
from types import SimpleNamespace
from unittest import mock

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
if DEVICE.type == "cpu":
    os.environ.update(VLLM_TARGET_DEVICE="cpu", TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    import vllm.v1.worker.cpu.shm  # noqa: F401 (adapts the runner's buffers to the CPU)

    import vllm_on_cpu  # noqa: F401

from vllm.config import ModelConfig, SpeculativeConfig, VllmConfig  # noqa: E402
from vllm.v1.watermarking import create_watermarker  # noqa: E402
from vllm.v1.watermarking.gpu_sampler import GPUWatermarkSampler  # noqa: E402
from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers, post_update  # noqa: E402
from vllm.v1.worker.gpu.sample import logits_processor  # noqa: E402
from vllm.v1.worker.gpu.sample.sampler import Sampler  # noqa: E402
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler  # noqa: E402
from vllm.v1.worker.gpu.states import RequestState  # noqa: E402

from tokendraw._vllm_switch import PROCESSOR, SWITCH, register  # noqa: E402

MODEL = "distilbert/distilgpt2"


def make_config(max_model_len=64):
    model = ModelConfig(MODEL, max_model_len=max_model_len, dtype="float32")
    return VllmConfig(model_config=model)


class Runner:
    """`switch` is the value of TOKENDRAW_VLLM. Other options are those of vLLM's Sampler."""

    def __init__(
        self,
        config,
        n_vocab,
        n_slots=4,
        *,
        switch="1",
        processors=(),
        n_drafts=0,
        speculation=None,
        watermark=None,
        length=64,
        **options,
    ):
        config.speculative_config, config.watermark_config = None, watermark
        if n_drafts:
            config.speculative_config = SpeculativeConfig(
                method="ngram", num_speculative_tokens=n_drafts
            )
            vars(config.speculative_config).update(speculation or {})
        self.states = RequestState(n_slots, length, length, n_drafts, n_vocab, DEVICE)
        with mock.patch.dict(os.environ, {SWITCH: switch}):
            register()
            options["custom_logits_processors"] = logits_processor.build_custom_logits_processors(
                config, self.states, False, processors
            )
            arguments = (config, n_slots, n_vocab, DEVICE, self.states)
            if watermark:
                marker = create_watermarker(watermark)
                self.sampler = GPUWatermarkSampler(marker, *arguments, **options)
            else:
                self.sampler = Sampler(*arguments, **options)
        if n_drafts:
            self.verifier = RejectionSampler(self.sampler, config.speculative_config, DEVICE)
        self.buffers = InputBuffers(n_slots, n_slots * (n_drafts + 1), DEVICE)
        self.tokens = {}

    @classmethod
    def stock(cls, *arguments, **options):
        return cls(*arguments, switch="0", **options)

    @classmethod
    def with_processor(cls, *arguments, processors=(), **options):
        return cls(*arguments, switch="0", processors=[PROCESSOR, *processors], **options)

    def add(self, name, params, prompt, output=()):
        self.tokens[name] = [*prompt, *output]
        self.states.add_request(name, len(prompt), list(self.tokens[name]), 0, params.max_tokens)
        self.sampler.add_request(self.states.req_id_to_index[name], params)
        self.states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def remove(self, name):
        self.states.remove_request(name)

    def batch(self, names, drafts=None, seen=None):
        """`seen` is how many tokens the model has read, for requests still in their prompt."""
        drafts = [(drafts or {}).get(name, []) for name in names]
        seen = [(seen or {}).get(name, len(self.tokens[name])) for name in names]
        slots = np.array([self.states.req_id_to_index[name] for name in names])
        rows = [
            (slot, depth, token, length - 1 + depth)
            for name, slot, draft, length in zip(names, slots, drafts, seen, strict=True)
            for depth, token in enumerate([self.tokens[name][length - 1], *draft])
        ]
        columns = torch.tensor(rows, dtype=torch.int32, device=DEVICE).T.contiguous()
        row_slots, depths, input_ids, positions = columns
        starts = np.cumsum([0, *(1 + len(draft) for draft in drafts)], dtype=np.int32)
        lengths = (positions[starts[1:] - 1] + 1).contiguous()
        return dataclasses.replace(
            InputBatch.make_dummy(len(names), len(rows), self.buffers),
            req_ids=names,
            idx_mapping=torch.tensor(slots, device=DEVICE),
            idx_mapping_np=slots,
            expanded_idx_mapping=row_slots.long(),
            expanded_local_pos=depths,
            input_ids=input_ids,
            positions=positions.long(),
            logits_indices=torch.arange(len(rows), device=DEVICE),
            cu_num_logits=torch.tensor(starts, device=DEVICE),
            cu_num_logits_np=starts,
            num_draft_tokens=len(rows) - len(names),
            seq_lens=lengths,
            seq_lens_cpu_upper_bound=lengths.cpu(),
            has_prefill=bool((seen <= self.states.prefill_len.np[slots]).any()),
        )

    def sample(self, logits, batch):
        return (self.verifier if batch.num_draft_tokens else self.sampler)(logits, batch)

    def step(self, model, names, drafts=None, seen=None):
        """Samples the logits `model(tokens)` of each row, and commits what vLLM returns."""
        batch = self.batch(names, drafts, seen)
        rows = [
            model(self.tokens[name] + draft[:depth])
            for name in names
            for draft in [(drafts or {}).get(name, [])]
            for depth in range(len(draft) + 1)
        ]
        return self.commit(self.sample(torch.stack(rows).to(DEVICE), batch), batch)

    def commit(self, output, batch):
        """Returns what the scheduler would get for each request."""
        states = self.states
        post_update(
            batch.idx_mapping,
            states.num_computed_tokens.gpu,
            states.last_sampled_tokens,
            self.sampler.penalties_state.output_bin_counts,
            output.sampled_token_ids,
            output.num_sampled,
            output.num_rejected,
            None,
            states.all_token_ids.gpu,
            states.total_len.gpu,
        )
        scores, masks = (
            each and each.to_cpu_nonblocking()
            for each in (output.logprobs_tensors, output.sampling_mask_tensors)
        )
        counts = output.num_sampled.cpu().numpy()
        scores, masks = scores and scores.tolists(), masks and masks.tolists(counts)
        errors, masks = masks if hasattr(masks, "reasons") else ({}, masks)
        results = {}
        for row, (name, count) in enumerate(zip(batch.req_ids, counts.tolist(), strict=True)):
            tokens = [] if row in errors else output.sampled_token_ids[row, :count].tolist()
            self.tokens[name] += tokens
            results[name] = SimpleNamespace(
                tokens=tokens,
                n_rejected=int(output.num_rejected[row]),
                error=errors.get(row),
                scores=scores and scores.slice_request(row, count),
                masks=masks and count and masks.slice_request(row, count).to_nested_list(),
            )
        return results
