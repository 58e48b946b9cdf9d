"""vLLM's top-k and top-p kernel fails in Triton's interpreter. This makes it use PyTorch's."""

from vllm.v1.sample.ops import topk_topp_sampler

topk_topp_sampler.HAS_TRITON = False
topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch
