"""Whether tokendraw is asked to sample for vLLM, and whether it can.

Every vLLM process imports this once tokendraw is installed, so it imports nothing of vLLM's.
"""

import functools
import importlib
import os
import re
from collections.abc import Callable
from typing import Any

from tokendraw import _core
from tokendraw._settings import merged

SWITCH = "TOKENDRAW_VLLM"
PROCESSOR = "tokendraw.vllm:LogitsProcessor"
OLDEST, NEWEST = (0, 32), (0, 36)


def register() -> None:
    """The `vllm.general_plugins` entry point."""
    if is_switched_on():
        importlib.import_module("tokendraw.vllm")


def is_switched_on() -> bool:
    return os.environ.get(SWITCH, "") not in ("", "0")


def server_defaults() -> dict[str, Any]:
    """They come from the environment since vLLM logs its arguments, and they may hold a key."""
    if not is_switched_on() or os.environ[SWITCH] == "1":
        return {}
    try:
        return merged(os.environ[SWITCH])
    except (_core.Error, TypeError):
        raise refusal(f"{SWITCH} must be 0, 1 or a JSON object of settings") from None


def is_asked_for(config: Any) -> bool:
    model = config.model_config
    if model is None or model.runner_type == "pooling":
        return False
    names = (
        each if isinstance(each, str) else f"{each.__module__}:{each.__qualname__}"
        for each in model.logits_processors or ()
    )
    return is_switched_on() or PROCESSOR in names


def refusal(reason: str) -> SystemExit:
    """vLLM would bury any other exception under one of its own."""
    return SystemExit(f"tokendraw: {reason}")


def check_release(version: str) -> None:
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not OLDEST <= release <= NEWEST:
        served = " to ".join(f"{major}.{minor}" for major, minor in (OLDEST, NEWEST))
        raise refusal(f"vLLM {served} is needed, and this is {version}")


def check_config(config: Any, platform: Any) -> None:
    if not getattr(config, "use_v2_model_runner", True):
        raise refusal("vLLM's V2 model runner is needed; set VLLM_USE_V2_MODEL_RUNNER=1")
    is_standalone = getattr(type(platform), "uses_standalone_cpu_model_runner", lambda: False)
    if platform.is_out_of_tree() or platform.is_tpu() or is_standalone():
        raise refusal("vLLM's V2 model runner is needed, and this platform has a runner of its own")
    if os.environ.get("VLLM_USE_RUST_FRONTEND") == "1":
        raise refusal("vLLM's Python front end is needed; set VLLM_USE_RUST_FRONTEND=0")
    if config.model_config.is_diffusion:
        raise refusal("a diffusion model has a sampler of its own")
    method = getattr(config.speculative_config, "rejection_sample_method", None)
    if method in ("synthetic", "fly"):
        raise _core.Error(f"rejection_sample_method: {method} accepts tokens that were not drawn")
    if config.parallel_config.enable_batch_sharded_sampling:
        raise _core.Error(
            "enable_batch_sharded_sampling: it moves a request between ranks, so none of them "
            "would see its whole history"
        )


def wraps(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method of a class or object with a function that gets the old one first."""

    def replace(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def method(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(original, *arguments, **keywords)

        setattr(owner, name, method)

    return replace
