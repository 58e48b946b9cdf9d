"""Tells what a pipeline filled in from what its user asked for.

A pipeline passes both to `generate` in the same way, yet its defaults must lose to `install` and
its user's values must win. It offers no hook, and `install` is given only the model, so the
pipeline is looked up among the callers.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import transformers


def filled_in(given: Mapping[str, Any], config: Any) -> set[str]:
    """The names in `given` that hold a calling pipeline's default. `config` is the call's."""
    found = _calling_pipeline()
    if found is None:
        return set()
    pipeline, parameters = found
    defaults = set_fields(getattr(pipeline, "_default_generation_config", None))
    asked = {
        **getattr(pipeline, "_generate_kwargs", {}),
        **parameters,
        **(parameters.get("generate_kwargs") or {}),
    }
    if config is not None and config is vars(pipeline).get("generation_config"):
        # Older releases, such as 5.17, merge every source into one config when the pipeline is
        # made. What differs from the merged defaults must have come from the user.
        by_task = getattr(pipeline.model.config, "task_specific_params", None) or {}
        defaults = {
            **transformers.GenerationConfig._get_default_generation_params(),
            **defaults,
            **set_fields(pipeline.model.generation_config),
            **by_task.get(pipeline.task, {}),
        }
    else:
        asked |= set_fields(asked.get("generation_config"))
    return {
        name
        for name in (given.keys() & defaults.keys()) - asked.keys()
        if isinstance(given[name], int | float | list) and given[name] == defaults[name]
    }


def set_fields(config: Any) -> dict[str, Any]:
    """What a generation config sets. It holds None for everything else."""
    fields = {} if config is None else vars(config)
    return {name: value for name, value in fields.items() if value is not None}


def _calling_pipeline() -> tuple[Any, Mapping[str, Any]] | None:
    """The pipeline whose `forward` is running, and the parameters that its user gave it."""
    module = sys.modules.get("transformers.pipelines.base")
    if module is None:
        return None
    forward = inspect.unwrap(module.Pipeline.forward).__code__
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not forward:
        frame = frame.f_back
    if frame is None:
        return None
    arguments = inspect.getargvalues(frame)
    return arguments.locals[arguments.args[0]], arguments.locals[str(arguments.keywords)]
