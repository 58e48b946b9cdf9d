"""Kept sets and the watermark, through `generate`."""

import pytest
import tiny_models as tiny
import torch
import transformers
from tiny_models import DETAILED, END, PAD

from tokendraw import Error, detect, score
from tokendraw.transformers import LogitsProcessor, install

KEY = 31337
ENDLESS = {"suppress_tokens": [PAD, END]}


def installed(kind="decoder", **settings):
    subject = tiny.make(kind)
    install(subject.model, **settings)
    return subject


@pytest.mark.parametrize("kind", ["decoder", "bart"])
@pytest.mark.parametrize("cut", [{"top_k": 5}, {"top_k": 0, "top_p": 0.8}], ids=str)
def test_kept_sets_are_the_scores_in_compact_form(kind, cut):
    subject = installed(kind)
    options = {"seed": 1, **cut, **DETAILED, **ENDLESS, "forced_eos_token_id": None}
    output = subject.generate(output_kept=True, **options)
    assert torch.equal(output.sequences, subject.generate(**options).sequences)
    expected = torch.stack(output.scores, dim=1).log_softmax(-1)
    assert output.kept.sizes.tolist() == expected.isfinite().sum(-1).tolist()
    for row, sets in zip(expected, output.kept, strict=True):
        for logprobs, one in zip(row, sets, strict=True):
            torch.testing.assert_close(logprobs[one.ids], torch.from_numpy(one.logprobs))


def test_a_trainer_gets_the_roll_outs_logprobs_and_a_finished_row_has_empty_sets():
    settings = {"temperature": 1.5, "top_k": 0, "top_p": 0.9, "repetition_penalty": 1.3}
    subject = installed(seed=1, **settings)
    first = subject.generate(seed=1, **ENDLESS)[0, 7]
    output = subject.generate(
        seed=1, output_kept=True, eos_token_id=int(first), **DETAILED, **ENDLESS
    )
    prompts, tokens = output.sequences[:, :5], output.sequences[:, 5:]
    live = output.kept.sizes > 0
    assert live.tolist() == (tokens != PAD).tolist()
    assert not live.all()
    logits = torch.stack(output.logits, dim=1)
    scores = score(logits, tokens, output.kept, prompts, dialect="transformers", **settings)
    assert scores.logprobs.tolist() == output.kept.logprobs_of(tokens).tolist()


def test_an_assistant_changes_neither_the_sets_nor_the_marked_text():
    subject = installed(watermark_key=KEY, top_k=6, temperature=3)
    options = {"seed": 1, "max_new_tokens": 12, "output_kept": True, **DETAILED, **ENDLESS}
    plain = subject.generate(1, **options)
    assisted = subject.generate(1, assistant_model=tiny.make("decoder", seed=1).model, **options)
    assert torch.equal(assisted.sequences, plain.sequences)
    assert assisted.kept.ids.tolist() == plain.kept.ids.tolist()


@pytest.mark.parametrize("options", [{}, {"renormalize_logits": True, "temperature": 1.2}], ids=str)
def test_a_key_marks_the_text(options):
    subject = installed(watermark_key=KEY)
    for row in subject.generate(max_new_tokens=40, **options, **ENDLESS):
        assert detect(row[5:], watermark_key=KEY).p_value < 1e-4
    assert str(KEY) not in repr(vars(subject.model)) + repr(subject.model.generation_config)


@pytest.mark.parametrize(
    "options",
    [{"do_sample": False}, {"num_beams": 2}, {"num_beams": 2, "do_sample": True}],
    ids=str,
)
def test_a_draw_that_is_not_ours_says_that_it_has_no_sets_and_no_mark(options):
    with pytest.raises(Error, match="output_kept: there are no kept sets"):
        installed().generate(output_kept=True, **DETAILED, **options)
    with pytest.warns(UserWarning, match="watermark_key: it leaves no mark"):
        installed(watermark_key=KEY).generate(**options)


def test_what_cannot_work_is_refused():
    with pytest.raises(Error, match="needs return_dict_in_generate"):
        installed(seed=1).generate(output_kept=True)
    with pytest.raises(Error, match="watermark_key: a processor"):
        LogitsProcessor(watermark_key=KEY)
    config = transformers.GenerationConfig(watermark_key=KEY, max_new_tokens=2)
    with pytest.raises(Error, match="watermark_key: transformers prints and saves"):
        installed().generate(generation_config=config)
