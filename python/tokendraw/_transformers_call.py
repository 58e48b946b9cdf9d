"""Decides which settings one call of `generate` has, and which arguments go on to transformers."""

import contextlib
import copy
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import transformers

from tokendraw import _core
from tokendraw._kept import KeptSets
from tokendraw._settings import canonical
from tokendraw._tokenizer import Tokenizer
from tokendraw._transformers_head import ModelHead
from tokendraw._transformers_pipelines import filled_in, set_fields
from tokendraw._transformers_rewinds import Rewinder
from tokendraw._transformers_seeds import SeedSeries, fingerprint
from tokendraw._transformers_settings import (
    SHAPING,
    Settings,
    checked,
    is_ours,
    ours,
    stages,
    vocabulary_size,
    without,
)

Arguments: TypeAlias = tuple[tuple[Any, ...], dict[str, Any]]


class Installation:
    """What `install` was given."""

    def __init__(
        self, tokenizer: Tokenizer | None, settings: Settings, head: ModelHead | None
    ) -> None:
        self.tokenizer = tokenizer
        self.head = head
        self.settings = settings
        self.seeds = SeedSeries.of(settings.get("seed"))


class Call:
    """One call of `generate`, in which a model may generate several times, as Whisper does.

    Keywords that transformers knows stay in `kwargs`, so that the model can read and change them
    as it always has. They come back in the generation config. `settings` holds the rest of the
    call's and what remains of `install`'s, and wins over that config.
    """

    def __init__(
        self,
        model: Any,
        installation: Installation,
        args: tuple[Any, ...],
        kwargs: Mapping[str, Any],
    ) -> None:
        self.model = model
        self.installation = installation
        self.tokenizer = installation.tokenizer
        self.args = args
        self.is_custom = kwargs.get("custom_generate") is not None
        self.cleanup = contextlib.ExitStack()
        # Whether a loop has asked for its processors, and whether one has applied the settings.
        self.started = False
        self.served = False
        # Whether it samples only because a setting calls for that.
        self.sampling_is_implied = False
        # What the settings decide, where the caller left it open.
        self._do_sample: bool | None = None

        self._parameters = _parameters_of(model)
        keywords = {
            name: value
            for name, value in kwargs.items()
            if is_ours(name) and name not in self._parameters
        }
        self.kwargs = {name: value for name, value in kwargs.items() if name not in keywords}
        # The kept sets of each step, where the call asks for them.
        self.kept: list[KeptSets] | None = [] if self.kwargs.pop("output_kept", False) else None
        self._config = config_in(args, kwargs)
        given = self._given(kwargs)
        self.chosen = set(map(canonical, given)) - {"do_sample"}
        # As in transformers, None turns a setting off.
        self.off = {canonical(name) for name, value in given.items() if value is None}

        configured = ours(without(given, kwargs))
        own = checked(vocabulary_size(model), self.tokenizer, configured, keywords)
        self.settings = without(installation.settings, self.chosen) | own
        self._seeds = SeedSeries.of(own.get("seed"))
        if "seed" in self.settings and "seed" not in own:
            self._seeds = installation.seeds
        self.has_settings = bool(self.settings)
        self._choose_sampling(given, {name: given[name] for name in kwargs if name in given})
        self.rewinder = Rewinder() if self._may_rewind() else None
        if self.rewinder:
            self.kwargs["custom_generate"] = self.rewinder

    def delegated(self, inner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """The arguments for an inner model, to which the outer need not pass `do_sample` on."""
        chosen = set_fields(config_in(args, kwargs)) | kwargs
        if self._do_sample is None or chosen.get("do_sample") is not None:
            return args, kwargs
        return _with_do_sample(inner, (args, kwargs), self._do_sample)

    def inherit(self, outer: "Call") -> None:
        """Takes the settings of the call that delegates to this one, where both are installed."""
        self.settings |= outer.settings
        self.chosen |= outer.chosen
        self.off |= outer.off
        if outer.kept is not None:
            self.kept = outer.kept
        self.has_settings |= outer.has_settings
        if "seed" in outer.settings:
            self._seeds = outer._seeds

    def add_kept_to(self, output: Any) -> None:
        if self.kept is None:
            return
        if not self.kept or not isinstance(output, transformers.utils.ModelOutput):
            raise _core.Error("output_kept: this model's `generate` has no place for the kept sets")
        output["kept"] = KeptSets.stack(self.kept)

    def take_seed(self, configured: Any, first_input: Any, has_encoder: bool) -> int | None:
        """The seed of one generation. `configured` is that of the model's generation config.

        `first_input` is what the loop's model reads. It stands in for a call that holds no tensors.
        """
        if self._seeds is None and "seed" not in self.settings:
            self._seeds = SeedSeries.of(configured)
        if self._seeds is None:
            return None
        inputs = [value for name, value in sorted(self.kwargs.items()) if "mask" not in name]
        salt = fingerprint([*self.args, *inputs], has_encoder)
        return self._seeds.take(salt or fingerprint([first_input], has_encoder))

    def _given(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What the caller chose, by keyword or in a config other than the model's own."""
        is_the_models = self._config is getattr(self.model, "generation_config", None)
        given = {**set_fields(None if is_the_models else self._config), **kwargs}
        defaults = filled_in(given, self._config)
        return {name: value for name, value in given.items() if name not in defaults}

    def _choose_sampling(self, given: Mapping[str, Any], keywords: Mapping[str, Any]) -> None:
        installed = self.settings.pop("do_sample", None)
        own = without(self.installation.settings, self.off) | self.settings
        do_sample = given.get("do_sample")
        if do_sample is None:
            if installed is not None:
                do_sample = not stages(1, None, {"do_sample": installed})
            elif not self._searches() and _asks_for_sampling(own | dict(keywords)):
                do_sample = self.sampling_is_implied = True
            if do_sample is not None:
                self._do_sample = do_sample
                arguments = (self.args, self.kwargs)
                self.args, self.kwargs = _with_do_sample(self.model, arguments, do_sample)

        # Whisper reads neither `do_sample` nor the config's temperature. It samples if its own
        # parameter is above 0, and relies on that value when it judges a transcript.
        parameter = self._parameters.get("temperature")
        if parameter is None or parameter.default is not None or do_sample is False:
            return
        if "temperature" in self.kwargs:
            return
        if "temperature" in self.settings:
            self.kwargs["temperature"] = float(self.settings.pop("temperature"))
        elif do_sample and (installed or _asks_for_sampling(own)):
            self.kwargs["temperature"] = float(self._effective("temperature", 1.0))

    def _may_rewind(self) -> bool:
        """Whether it bans phrases, in a call that transformers' plain loop could serve."""
        mixin = transformers.GenerationMixin
        is_plain = all(
            getattr(type(self.model), name, None) is getattr(mixin, name)
            for name in ("generate", "_sample")
        )
        if not is_plain or self.is_custom or self._searches():
            return False
        if self._effective("dola_layers", None) or self._effective("assistant_ensemble_weight", 0):
            return False
        configured = without(ours(vars(self.model.generation_config)), self.chosen)
        settings = configured | self.settings
        if not settings.keys() & {"banned_strings", "post_thinking"}:
            return False
        return "banned_strings" in stages(vocabulary_size(self.model), self.tokenizer, settings)

    def _searches(self) -> bool:
        """Whether it is a beam search or a contrastive one, which sampling would replace."""
        return bool(self._effective("num_beams", 1) > 1 or self._effective("penalty_alpha", 0))

    def _effective(self, name: str, default: Any) -> Any:
        configs = (self._config, getattr(self.model, "generation_config", None))
        values = (self.kwargs.get(name), *(getattr(config, name, None) for config in configs))
        return next((value for value in values if value is not None), default)


def config_in(args: Iterable[Any], kwargs: Mapping[str, Any]) -> Any:
    """The generation config of a call, if any. Models differ in its place among the arguments."""
    given = (*args, kwargs.get("generation_config"))
    return next((each for each in given if isinstance(each, transformers.GenerationConfig)), None)


def _parameters_of(model: Any) -> Mapping[str, inspect.Parameter]:
    method = getattr(type(model), "generate", None)
    return inspect.signature(method or model.generate).parameters


def _with_do_sample(model: Any, arguments: Arguments, do_sample: bool) -> Arguments:
    args, kwargs = arguments
    config = config_in(args, kwargs)
    if config is not None and "do_sample" not in kwargs:
        # transformers warns of a keyword beside a config, and the caller's must not change.
        changed = copy.copy(config)
        changed.do_sample = do_sample
        return (
            tuple(changed if each is config else each for each in args),
            {name: changed if each is config else each for name, each in kwargs.items()},
        )
    parameters = _parameters_of(model).values()
    if any(each.name == "do_sample" or each.kind is each.VAR_KEYWORD for each in parameters):
        return args, kwargs | {"do_sample": do_sample}
    return arguments


def _asks_for_sampling(fields: Mapping[str, Any]) -> bool:
    """Whether there is a seed, a temperature, a watermark, or a stage of sampling turned on."""
    for name, value in fields.items():
        if value is None:
            continue
        if canonical(name) in ("seed", "temperature", "watermark_key"):
            return True
        # A value that tokendraw refuses can only be transformers', which will judge it.
        with contextlib.suppress(_core.Error, TypeError):
            if canonical(name) in SHAPING and stages(_core.MAX_VOCABULARY, None, {name: value}):
                return True
    return False
