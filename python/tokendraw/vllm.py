"""tokendraw as vLLM's sampler. docs/vllm.md is the manual.

With TOKENDRAW_VLLM=1 it serves every request. With `--logits-processors
tokendraw.vllm:LogitsProcessor` it serves those that name its settings. Either way vLLM imports this
module, which puts the same hooks in place.
"""

import contextlib
import importlib
from typing import Any

import vllm

from tokendraw._vllm_switch import check_release

check_release(vllm.__version__)

# These need a release that is served.
from tokendraw import _core, _vllm_front_end, _vllm_request, _vllm_worker  # noqa: E402
from tokendraw._vocabulary import Vocabulary  # noqa: E402

__all__ = ["LogitsProcessor"]


class LogitsProcessor(_vllm_worker.Marker):
    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """vLLM shows no model here. A hook then checks token ids and texts."""
        if settings := _vllm_request.settings_of(sampling_params, {}):
            anything = Vocabulary([""], lambda text: [0])
            _vllm_front_end.parse(sampling_params, settings, _core.MAX_VOCABULARY, anything)


# The V1 model runner would refuse the class without saying why. This way it makes one, which does.
with contextlib.suppress(ImportError, AttributeError):
    importlib.import_module("vllm.v1.sample.logits_processor").LogitsProcessor.register(
        LogitsProcessor
    )
