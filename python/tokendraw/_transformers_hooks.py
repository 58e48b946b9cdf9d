"""The methods that `install` sets on a model, and on every model inside it that can generate.

Several are private to transformers, because its public hooks do not suffice. A processor that is
passed to `generate` runs before the temperature and the cuts, and never sees the final config; a
stopping criterion cannot see the others' verdicts; `custom_generate` loses the streamer and the
assistant; and a model that delegates need not pass any of them on.
"""

import contextlib
import contextvars
import dataclasses
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
import transformers

from tokendraw import _core
from tokendraw._transformers_call import Call, Installation, config_in
from tokendraw._transformers_generation import Generation
from tokendraw._transformers_pipelines import set_fields
from tokendraw._transformers_rewinds import Rewinder
from tokendraw._transformers_settings import ours


@dataclasses.dataclass
class _Scope:
    """What this thread is running. Without a call, transformers is left to itself on purpose."""

    call: Call | None
    heals_tokens: bool = False
    generation: Generation | None = None


_scope: contextvars.ContextVar[_Scope | None] = contextvars.ContextVar("scope", default=None)


@dataclasses.dataclass(eq=False, repr=False)
class _Hook:
    """Stands in for a method. Unlike a closure, it is copied and pickled along with its model."""

    model: Any
    name: str
    # What the instance itself held under that name.
    previous: Callable[..., Any] | None
    # None after `uninstall`, for whoever still holds the hook.
    installation: Installation | None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.installation is None:
            return self.original(*args, **kwargs)
        return _HANDLERS[self.name](self, self.installation, args, kwargs)

    @property
    def original(self) -> Callable[..., Any]:
        return self.previous or types.MethodType(getattr(type(self.model), self.name), self.model)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.original)

    def by_name(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as keywords, under the names that `GenerationMixin` gives them."""
        if not args:
            return dict(kwargs)
        _, *names = inspect.signature(getattr(transformers.GenerationMixin, self.name)).parameters
        return dict(zip(names, args, strict=False)) | dict(kwargs)


def attach(model: Any, installation: Installation) -> None:
    if not callable(getattr(model, "generate", None)) or not any(
        isinstance(each, transformers.GenerationMixin) for each in _generators(model)
    ):
        raise TypeError(f"model: {type(model).__name__} does not generate with transformers")
    detach(model)
    if installation.head:
        installation.head.attach()
    for each in _generators(model):
        held = vars(each)
        names = [name for name in _HANDLERS if name in held or hasattr(type(each), name)]
        hooks = {name: _Hook(each, name, held.get(name), installation) for name in names}
        held.update(hooks, _tokendraw_hooks=list(hooks.values()))


def detach(model: Any) -> None:
    for each in _generators(model):
        held = vars(each)
        for hook in held.pop("_tokendraw_hooks", ()):
            head = hook.installation and hook.installation.head
            if head and head.model is each and hook.name == "generate":
                head.detach()
            hook.installation = None
            # A method that was set since then stays, and may go on calling the idle hook.
            if held.get(hook.name) is hook:
                del held[hook.name]
                if hook.previous is not None:
                    held[hook.name] = hook.previous


def _generators(model: Any) -> list[Any]:
    """The model, and those inside it to which it could hand a generation."""
    inner = list(model.modules())[1:] if isinstance(model, torch.nn.Module) else []
    return [model, *(each for each in inner if isinstance(each, transformers.GenerationMixin))]


@contextlib.contextmanager
def _entered(call: Call | None, heals_tokens: bool = False) -> Iterator[None]:
    token = _scope.set(_Scope(call, heals_tokens))
    try:
        yield
    finally:
        _scope.reset(token)


def _with_head(installation: Installation) -> contextlib.AbstractContextManager[None]:
    return installation.head.running() if installation.head else contextlib.nullcontext()


def _generate(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    scope = _scope.get()
    outer = scope.call if scope else None
    if scope and scope.heals_tokens:
        return hook.original(*args, **kwargs)
    if scope and getattr(kwargs.get("generation_config"), "is_assistant", False):
        # An assistant gets its processors from the model that it drafts for.
        with _entered(None), _with_head(installation):
            return hook.original(*args, **kwargs)
    # A call on the same model once its loop has started comes from a callback, and is a new one.
    # A custom `generate`, however, may call the model's own several times.
    if outer and outer.started and hook.model is outer.model and not outer.is_custom:
        outer = None
    if outer and outer.installation is installation:
        args, kwargs = outer.delegated(hook.model, args, kwargs)
        return hook.original(*args, **kwargs)

    call = Call(hook.model, installation, args, kwargs)
    delegated = outer is not None and hook.model in _generators(outer.model)
    if outer and delegated:
        call.inherit(outer)
    with _entered(call), _with_head(installation), call.cleanup:
        output = hook.original(*call.args, **call.kwargs)
    if call.has_settings and not call.served:
        raise _core.Error(
            f"generate: {type(hook.model).__name__} ran no logits processors in this call, so "
            "tokendraw's settings could not be applied"
        )
    if outer and delegated:
        outer.served = True
    call.add_kept_to(output)
    return output


def _get_logits_processor(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    scope = _scope.get()
    if scope is not None and scope.call is None:
        return hook.original(*args, **kwargs)
    if scope is None or scope.call is None or scope.call.installation is not installation:
        if installation.settings:
            raise _core.Error(
                "generate: this call went round the method that `install` set, so its settings "
                "cannot be applied; call `model.generate`, and install after replacing it"
            )
        return hook.original(*args, **kwargs)
    scope.call.started = True
    scope.generation = Generation(scope.call, hook.model, hook.original, hook.by_name(args, kwargs))
    return scope.generation.processors


def _generation_of(arguments: Mapping[str, Any]) -> Generation | None:
    scope = _scope.get()
    generation = scope.generation if scope else None
    is_current = generation and generation.config is arguments.get("generation_config")
    return generation if is_current else None


def _get_stopping_criteria(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    criteria = hook.original(*args, **kwargs)
    generation = _generation_of(hook.by_name(args, kwargs))
    return generation.watch(criteria) if generation else criteria


def _get_candidate_generator(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    arguments = hook.by_name(args, kwargs)
    if generation := _generation_of(arguments):
        arguments |= generation.for_drafter(arguments.get("assistant_tokenizer") is not None)
    return hook.original(**arguments)


def _extract_generation_mode_kwargs(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """A custom loop is not given the streamer or the tokenizer, which ours needs."""
    arguments = hook.by_name(args, kwargs)
    if isinstance(arguments.get("custom_generate"), Rewinder):
        arguments["custom_generate"] = None
    return hook.original(**arguments)


def _heal_tokens(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """It calls `generate` to mend the prompt's last token, which is no part of the output."""
    with _entered(None, heals_tokens=True):
        return hook.original(*args, **kwargs)


def _continuous_batching(
    hook: _Hook, installation: Installation, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """It has its own sampler, which shows processors no history. So it runs only as stock."""
    scope = _scope.get()
    if scope is not None and scope.call is None:
        return hook.original(*args, **kwargs)
    config = config_in(args, kwargs) or hook.model.generation_config
    names = {*installation.settings, *ours(kwargs), *ours(set_fields(config))}
    if scope is not None and scope.call is not None and scope.call.kept is not None:
        names.add("output_kept")
    if scope is not None and scope.call is not None:
        names |= scope.call.settings.keys()
    if names:
        raise _core.Error(
            f"{', '.join(sorted(names))}: continuous batching (generate_batch, and the paged "
            "cache) cannot apply tokendraw's settings; use generate, or uninstall"
        )
    with _entered(None):
        return hook.original(*args, **kwargs)


_HANDLERS = {
    "generate": _generate,
    "heal_tokens": _heal_tokens,
    "generate_batch": _continuous_batching,
    "init_continuous_batching": _continuous_batching,
    "_extract_generation_mode_kwargs": _extract_generation_mode_kwargs,
    "_get_logits_processor": _get_logits_processor,
    "_get_stopping_criteria": _get_stopping_criteria,
    "_get_candidate_generator": _get_candidate_generator,
}
