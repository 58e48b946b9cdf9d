"""vLLM's model runner without the model: its own loader, request state, batch and samplers.

Without a GPU, Triton's interpreter runs their kernels.
"""

import dataclasses
import os

os.environ.update(VLLM_TARGET_DEVICE="cpu", TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")

import numpy as np
import torch
import vllm.v1.worker.cpu.shm  # noqa: F401 (adapts the runner's buffers to the CPU)
from vllm.config import ModelConfig, SpeculativeConfig, VllmConfig
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers
from vllm.v1.worker.gpu.sample.logits_processor import build_custom_logits_processors
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler
from vllm.v1.worker.gpu.states import RequestState

# vLLM's wheel has no compiled CPU operators, so its plain PyTorch version stands in.
topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch

PLUG_IN = "tokendraw.vllm:LogitsProcessor"
MODEL = "distilbert/distilgpt2"
CPU = torch.device("cpu")


def make_config(max_model_len=64):
    model = ModelConfig(MODEL, max_model_len=max_model_len, dtype="float32")
    return VllmConfig(model_config=model)


class Runner:
    def __init__(self, config, n_vocab, n_slots=4, n_drafts=0, method="standard", length=64):
        config.speculative_config = None
        if n_drafts:
            config.speculative_config = SpeculativeConfig(
                method="ngram", num_speculative_tokens=n_drafts, rejection_sample_method=method
            )
        self.states = RequestState(n_slots, length, length, n_drafts, n_vocab, CPU)
        self.processors = build_custom_logits_processors(config, self.states, False, [PLUG_IN])
        self.sampler = Sampler(
            config, n_slots, n_vocab, CPU, self.states, custom_logits_processors=self.processors
        )
        if n_drafts:
            self.verifier = RejectionSampler(self.sampler, config.speculative_config, CPU)
        self.buffers = InputBuffers(n_slots, n_slots * (n_drafts + 1), CPU)
        self.tokens = {}

    def add(self, name, params, prompt, output=()):
        self.tokens[name] = [*prompt, *output]
        self.states.add_request(name, len(prompt), self.tokens[name], 0, params.max_tokens)
        self.sampler.add_request(self.states.req_id_to_index[name], params)
        self.states.apply_staged_writes()
        self.sampler.apply_staged_writes()

    def remove(self, name):
        self.states.remove_request(name)

    def batch(self, names, drafts=None, seen=None):
        """`seen` is how many tokens the model has read, for requests still in their prompt."""
        drafts = [(drafts or {}).get(name, []) for name in names]
        seen = [(seen or {}).get(name, len(self.tokens[name])) for name in names]
        slots = np.array([self.states.req_id_to_index[name] for name in names], dtype=np.int32)
        rows = [
            (slot, depth, token, length - 1 + depth)
            for name, slot, draft, length in zip(names, slots, drafts, seen, strict=True)
            for depth, token in enumerate([self.tokens[name][length - 1], *draft])
        ]
        row_slots, depths, input_ids, positions = torch.tensor(
            rows, dtype=torch.int32
        ).T.contiguous()
        starts = np.cumsum([0, *(1 + len(draft) for draft in drafts)], dtype=np.int32)
        lengths = (positions[starts[1:] - 1] + 1).contiguous()
        return dataclasses.replace(
            InputBatch.make_dummy(len(names), len(rows), self.buffers),
            req_ids=names,
            idx_mapping=torch.tensor(slots),
            idx_mapping_np=slots,
            expanded_idx_mapping=row_slots,
            expanded_local_pos=depths,
            input_ids=input_ids,
            positions=positions.long(),
            logits_indices=torch.arange(len(rows)),
            cu_num_logits=torch.tensor(starts),
            cu_num_logits_np=starts,
            seq_lens=lengths,
            seq_lens_cpu_upper_bound=lengths,
        )

    def step(self, model, names, drafts=None, seen=None):
        """Samples the logits `model(tokens)` of each row, and commits what vLLM returns."""
        batch = self.batch(names, drafts, seen)
        logits = torch.stack(
            [
                model(self.tokens[name] + draft[:depth])
                for name in names
                for draft in [(drafts or {}).get(name, [])]
                for depth in range(len(draft) + 1)
            ]
        )
        output = (self.verifier if len(logits) > len(names) else self.sampler)(logits, batch)
        for name, row, count in zip(
            names, output.sampled_token_ids, output.num_sampled, strict=True
        ):
            self.tokens[name] += row[:count].tolist()
        return output
