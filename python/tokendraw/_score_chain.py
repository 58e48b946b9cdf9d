"""The stages that `score` runs in each phase of a request, with or without kept sets."""

from collections.abc import Callable
from typing import Any

from tokendraw import _core, _schema
from tokendraw._sampler import Sampler
from tokendraw._settings import merged


class Chain:
    """One phase's stages. Kept sets, where there are any, apply from stage `sets_from` on."""

    def __init__(self, request: _core.Request) -> None:
        self.stages = request.stages
        self.sets_from = 0
        self.learns = any(_schema.STAGES[name].learns for name in self.stages)
        self.settings = {each.name: each.default for each in _schema.SETTINGS}
        self.settings |= _core.changed_settings(request)

    def reads_survivors(self, index: int) -> bool:
        """Whether what the stage makes of one logit depends on the others."""
        stage = _schema.STAGES[self.stages[index]]
        is_fixed = stage.name == "temperature" and self.settings["dynatemp_range"] == 0
        return not (stage.edits or stage.cuts or is_fixed)

    def first_for_sets(self) -> int:
        """The stage from which sets can replace the cuts.

        A stage such as smoothing depends on which tokens it sees. Where a cut follows one, the set
        tells nothing of those tokens, so the chain runs as it is up to that stage.
        """
        cuts = [i for i, name in enumerate(self.stages) if _schema.STAGES[name].cuts]
        before_a_cut = range(cuts[-1] if cuts else 0)
        return max((i + 1 for i in before_a_cut if self.reads_survivors(i)), default=0)

    def cuts_off(self) -> dict[str, Any]:
        """The settings that turn off the cuts which sets replace."""
        # It includes those that do not run now, since a dialect may skip them only for mirostat.
        dropped = {name for name, stage in _schema.STAGES.items() if stage.cuts}
        dropped -= set(self.stages[: self.first_for_sets()])
        return {
            each.name: each.default
            for each in _schema.SETTINGS
            if each.turns_on and dropped.intersection(each.stages)
        }


def chains_of(sampler: Sampler) -> list[Chain]:
    """The request's own chain, and then that of `post_thinking` if it has one."""
    request = sampler._request
    return [Chain(each) for each in (request, request.post_thinking) if each is not None]


def without_cuts(make: Callable[[dict[str, Any]], Sampler]) -> tuple[Sampler, list[Chain]]:
    """A sampler without the cuts that sets replace. `make` takes settings to override."""
    wholes = chains_of(make({}))
    overrides = wholes[0].cuts_off()
    for later in wholes[1:]:
        inherited = {name: later.settings[name] for name in overrides}
        given = wholes[0].settings["post_thinking"]
        overrides["post_thinking"] = merged(given, inherited, later.cuts_off())
    sampler = make(overrides)
    chains = chains_of(sampler)
    for chain, whole in zip(chains, wholes, strict=True):
        chain.sets_from = first = whole.first_for_sets()
        rest = [name for name in whole.stages[first:] if not _schema.STAGES[name].cuts]
        if chain.stages != whole.stages[:first] + rest:
            raise _core.Error(
                "kept: in this order of stages the sets cannot replace the cuts; leave them out"
            )
    return sampler, chains
