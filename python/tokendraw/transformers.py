"""Makes a transformers model draw with tokendraw. docs/transformers.md is the manual."""

from collections.abc import Mapping
from typing import Any

from tokendraw import _transformers_hooks as hooks
from tokendraw._settings import Request
from tokendraw._transformers_call import Installation
from tokendraw._transformers_head import ModelHead
from tokendraw._transformers_processor import LogitsProcessor
from tokendraw._transformers_settings import checked, vocabulary_size

__all__ = ["LogitsProcessor", "install", "uninstall"]


def install(
    model: Any,
    tokenizer: Any = None,
    request: Request | None = None,
    *,
    head: bool | Mapping[str, Any] = False,
    **settings: Any,
) -> None:
    """From now on `model.generate` draws with tokendraw, and takes its settings as keywords.

    What a call gives comes first, then these settings, then the model's generation config. A seed
    given here repeats the sequence of calls that follows, and each call has noise of its own. The
    tokenizer serves settings that are text, such as DRY's breakers. A second `install` replaces
    the first.

    With `head`, `generate` draws from the hidden state, and the output layer does not run. It is
    True, or some of `tokendraw.Head`'s options: `risk`, `draft`, `cache` and `progress`.
    """
    model = _unwrapped(model)
    installed = checked(vocabulary_size(model), tokenizer, request, settings)
    options = head if isinstance(head, Mapping) else {}
    model_head = ModelHead(model, tokenizer, options) if head is not False else None
    hooks.attach(model, Installation(tokenizer, installed, model_head))


def uninstall(model: Any) -> None:
    """Gives the model back the `generate` that it had before `install`."""
    hooks.detach(_unwrapped(model))


def _unwrapped(model: Any) -> Any:
    """The model to which a proxy, such as torch.compile's or PEFT's, forwards its attributes."""
    method = getattr(model, "compute_transition_scores", None)
    return getattr(method, "__self__", model)
