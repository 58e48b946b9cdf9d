import pytest

from tokendraw import Error, Sampler, Workload

SAMPLER = Sampler(262_144, dry_multiplier=0.8)


def test_memory_follows_outputs():
    draft = Workload(role="draft", draft_length=8).plan(SAMPLER)
    assert (draft.outputs, draft.device_bytes) == (1, 0)
    assert 0 < draft.total_bytes < 4 << 20

    target = Workload(
        sequences=3, draft_length=8, verification="block", set_size=10, backend="cuda"
    )
    plan = target.plan(SAMPLER)
    assert plan.outputs == 27
    assert plan.parts["draft_sets"][1] >= 3 * 8 * 10 * 16


def test_a_budget():
    needed = Workload(sequences=5).plan(SAMPLER).total_bytes
    assert Workload().most_sequences(SAMPLER, needed) == 5
    assert Workload().most_sequences(SAMPLER, needed - 1) == 4
    with pytest.raises(Error, match=f"{needed}.*{needed - 1}"):
        Workload(sequences=5).plan(SAMPLER, budget=needed - 1)


@pytest.mark.parametrize(
    ("name", "value"), [("role", "judge"), ("sequences", 0), ("backend", ""), ("verification", "")]
)
def test_refusals_name_the_field(name, value):
    with pytest.raises(Error, match=name):
        Workload(**{name: value}).plan(SAMPLER)
