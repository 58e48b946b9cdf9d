"""The `LogitsProcessor`, which is used without `install`."""

import pytest
import tiny_models as tiny
import torch
from tiny_models import DETAILED, END, N_VOCAB, PAD

from tokendraw import RowError, Sampler
from tokendraw.transformers import LogitsProcessor

PENALTIES = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}
# Row 0 can only end, since its prompt holds the other tokens, and then nothing is left for it.
SCARCE = {"allowed_token_ids": [END, 5, 6], "no_repeat_ngram_size": 1, "logit_bias": {END: -50}}


@pytest.fixture
def subject():
    return tiny.make("decoder")


@pytest.mark.parametrize(
    "mode", [{}, {"num_beams": 3}, {"do_sample": True}, {"prompt_lookup_num_tokens": 3}], ids=str
)
@pytest.mark.parametrize("kind", ["decoder", "t5", "whisper", "llava"])
def test_it_equals_transformers_own_processors(kind, mode):
    subject = tiny.make(kind)
    n_rows = 1 if "prompt_lookup_num_tokens" in mode else 2
    processor = LogitsProcessor(**PENALTIES)
    for _ in range(2):
        torch.manual_seed(0)
        expected = subject.generate(n_rows, **mode, **PENALTIES)
        torch.manual_seed(0)
        assert torch.equal(subject.generate(n_rows, **mode, logits_processor=[processor]), expected)


def test_it_does_not_count_padding():
    input_ids = torch.tensor([[PAD, PAD, 5], [5, PAD, 6]])
    processor = LogitsProcessor(tiny.tokenizer(), repetition_penalty=2)
    assert processor(input_ids, torch.ones(2, N_VOCAB))[:, [PAD, 5]].tolist() == [
        [1, 0.5],
        [0.5, 0.5],
    ]


def test_it_leaves_mirostats_token_alone(subject):
    processor = LogitsProcessor(mirostat=2, seed=1)
    output = subject.generate(1, logits_processor=[processor], do_sample=True, **DETAILED)
    sampler = Sampler(N_VOCAB, mirostat=2, seed=1, prompt=tiny.PROMPTS[0])
    assert output.sequences[0, 5:].tolist() == [sampler.sample(row) for row in output.logits]


@pytest.mark.parametrize(
    "noisy", [{"mirostat": 2}, {"xtc_probability": 0.5, "xtc_threshold": 0.02}]
)
def test_its_seed_repeats_the_run(subject, noisy):
    def run():
        processor = LogitsProcessor(seed=1, **noisy)
        return [str(subject.generate(logits_processor=[processor])) for _ in range(3)]

    texts = run()
    assert len(set(texts)) == 3
    assert run() == texts


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("more", [{}, {"mirostat": 2}], ids=str)
@pytest.mark.parametrize("do_sample", [False, True])
def test_a_row_that_ended_may_run_out_of_tokens(subject, do_sample, more):
    processor = LogitsProcessor(tiny.tokenizer(), **SCARCE, **more)
    output = subject.generate(logits_processor=[processor], do_sample=do_sample)
    assert output[0, 5:].tolist() == [END, PAD, PAD]
    assert sorted(output[1, 5:].tolist()) == [END, 5, 6]


def test_an_empty_row_that_may_be_live_is_reported(subject):
    with pytest.warns(RuntimeWarning, match=r"no_candidate.* rows \[0\]"):
        output = subject.generate(logits_processor=[LogitsProcessor(**SCARCE)])
    assert output[0, 5:].tolist() == [END, PAD, PAD]
    with pytest.raises(RowError, match="no_candidate"):
        subject.generate(1, logits_processor=[LogitsProcessor(**SCARCE)], eos_token_id=None)


def test_a_row_that_came_empty_stays_so():
    scores = torch.tensor([[-torch.inf] * 4, [1.0] * 4])
    processed = LogitsProcessor(repetition_penalty=2)(torch.tensor([[1], [1]]), scores)
    assert processed.tolist() == [[-torch.inf] * 4, [1, 0.5, 1, 1]]


def test_its_stop_lists_join():
    processor = LogitsProcessor(
        tiny.tokenizer(), {"eos_token_id": [30, 31]}, min_tokens=1, stop_token_ids=[13]
    )
    banned = processor(torch.tensor([[5]]), torch.zeros(1, N_VOCAB)).isinf()
    assert banned.nonzero()[:, 1].tolist() == [END, 13, 30, 31]


def test_a_prompt_that_extends_the_last_one_starts_afresh(subject):
    processor = LogitsProcessor(min_tokens=4, stop_token_ids=[END], logit_bias={END: 99})
    for prompt in ([5], [5, 50, 51]):
        output = subject.model.generate(torch.tensor([prompt]), logits_processor=[processor])
        assert output.shape[1] == len(prompt) + 5


def test_an_assistant_with_another_tokenizer_does_not_reset_it(subject):
    processor = LogitsProcessor(min_tokens=4, stop_token_ids=[END], logit_bias={END: 99})
    output = subject.generate(
        1,
        logits_processor=[processor],
        assistant_model=tiny.make("narrow-decoder").model,
        tokenizer=tiny.tokenizer(),
        assistant_tokenizer=tiny.tokenizer(N_VOCAB - 16, shift=7),
    )
    assert output[0, 5:].tolist().index(END) == 4
