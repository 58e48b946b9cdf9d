"""With no setting of ours, an installed model does what a stock one does, but for the noise."""

import copy

import pytest
import tiny_models as tiny
import torch
import transformers
from tiny_models import DETAILED, END, KINDS, N_VOCAB

from tokendraw.transformers import install

SYNTH_ID = transformers.SynthIDTextWatermarkingConfig(keys=[1, 2, 3], ngram_len=2)
GREEN_LIST = transformers.WatermarkingConfig(bias=3.0)
PENALTIES = {"repetition_penalty": 1.7, "no_repeat_ngram_size": 2}


def lift(input_ids, scores):
    """A caller's processor that does not commute with a penalty."""
    return scores + 3


def empty_every_third_row(input_ids, scores):
    return scores if input_ids.shape[1] % 3 else torch.full_like(scores, -torch.inf)


# Calls whose tokens do not depend on the noise. A top-k of 1 takes sampling's route.
DETERMINED = {
    "greedy": {},
    "penalties": PENALTIES,
    "ignored-cuts": {"do_sample": False, "top_p": 0.5, "top_k": 3},
    "bans": PENALTIES | {"min_new_tokens": 6, "bad_words_ids": [[7]], "suppress_tokens": [9]},
    "biases": PENALTIES | {"sequence_bias": [[[6], 4.0], [[6, 7], 2.0]]},
    "custom-processor": PENALTIES | {"logits_processor": [lift]},
    "custom-penalty": PENALTIES
    | {"logits_processor": [transformers.RepetitionPenaltyLogitsProcessor(0.5)]},
    "forced-end": {"no_repeat_ngram_size": 1, "forced_eos_token_id": 5},
    "encoder-penalty": PENALTIES | {"encoder_repetition_penalty": 1.5},
    "invalid-removed": PENALTIES | {"remove_invalid_values": True, "min_new_tokens": 3},
    "length-decay": PENALTIES | {"exponential_decay_length_penalty": (2, 1.5)},
    "renormalised": PENALTIES | {"renormalize_logits": True},
    "synth-id": PENALTIES | {"watermarking_config": SYNTH_ID},
    "green-list": PENALTIES | {"watermarking_config": GREEN_LIST},
    "empty-row": PENALTIES | {"logits_processor": [empty_every_third_row]},
    "nan-row": PENALTIES
    | {"logits_processor": [lambda ids, row: row.index_fill(1, torch.tensor([4]), torch.nan)]},
    "top-1": PENALTIES | {"do_sample": True, "top_k": 1},
    "top-1-custom": PENALTIES | {"do_sample": True, "top_k": 1, "logits_processor": [lift]},
    "beams": PENALTIES | {"num_beams": 3},
    "beams-ignored-cuts": {"num_beams": 3, "top_k": 5, "num_return_sequences": 2},
    "beam-sampling": PENALTIES | {"num_beams": 3, "do_sample": True, "top_p": 0.9},
    "in-a-config": {
        "generation_config": transformers.GenerationConfig(
            max_new_tokens=8, **PENALTIES, **DETAILED
        )
    },
}

SAMPLED = {
    "defaults": {},
    "usual": {"temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.5},
    "rare-cuts": {"top_k": 0, "min_p": 0.02, "typical_p": 0.9, "eta_cutoff": 0.01},
    "top-h": {"top_h": 0.6, "epsilon_cutoff": 0.002},
    "off-by-range": {"top_p": 1.5, "typical_p": 2.0, "epsilon_cutoff": 1.0, "top_k": None},
    "custom-warper": {"top_k": 9, "logits_processor": [transformers.TopPLogitsWarper(0.5)]},
    "synth-id": {"temperature": 0.5, "top_k": 5, "watermarking_config": SYNTH_ID, **PENALTIES},
    "green-list": {"temperature": 0.5, "top_k": 5, "watermarking_config": GREEN_LIST},
    "renormalised": {"top_k": 5, "renormalize_logits": True},
}

REFUSED = {
    "zero-temperature": {"do_sample": True, "temperature": 0.0},
    "negative-top-k": {"do_sample": True, "top_k": -1},
    "min-p-above-1": {"do_sample": True, "min_p": 2.0},
    "negative-penalty": {"repetition_penalty": -1.0},
    "greedy-siblings": {"num_return_sequences": 2},
    "unknown-keyword": {"dry_multiplyer": 1.0},
    "stop-strings-alone": {"stop_strings": ["w5"]},
    "contrastive": {"penalty_alpha": 0.6, "top_k": 4},
    "assisted-batch": {"prompt_lookup_num_tokens": 2},
}


def stock_then_installed(subject, call):
    """Each gets its own copy of the model, and the same state of PyTorch's generator."""
    results = []
    for installed in (False, True):
        own = copy.deepcopy(subject)
        if installed:
            install(own.model)
        torch.manual_seed(0)
        results.append(call(own))
    return results


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    assert actual.sequences.tolist() == expected.sequences.tolist()
    for name in ("scores", "logits", "sequences_scores"):
        torch.testing.assert_close(
            actual.get(name), expected.get(name), rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("mode", DETERMINED)
@pytest.mark.parametrize("kind", KINDS)
def test_tokens_and_scores(kind, mode):
    options = DETERMINED[mode] if mode == "in-a-config" else DETERMINED[mode] | DETAILED
    stock, ours = stock_then_installed(tiny.make(kind), lambda each: each.generate(**options))
    assert_same(ours, stock)


@pytest.mark.parametrize("mode", SAMPLED)
@pytest.mark.parametrize("kind", KINDS)
def test_every_step_samples_from_stocks_distribution(kind, mode):
    """The stock model is then led along the same text, by a hook on PyTorch's draw."""
    options = {"do_sample": True, "temperature": 1.0, "max_new_tokens": 4} | SAMPLED[mode]
    subject = tiny.make(kind)
    install(subject.model)
    torch.manual_seed(0)
    ours = subject.generate(**options, **DETAILED)

    drawn = iter(ours.sequences[:, -len(ours.scores) :].T)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "multinomial", lambda *_, **__: next(drawn)[:, None])
        stock = tiny.make(kind).generate(**options, **DETAILED)
    assert ours.sequences.tolist() == stock.sequences.tolist()
    torch.testing.assert_close(ours.scores, stock.scores, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mode", REFUSED)
@pytest.mark.parametrize("kind", ["decoder", "t5", "blip2"])
def test_errors(kind, mode):
    def fail(subject):
        with pytest.raises(ValueError) as caught:
            subject.generate(**REFUSED[mode])
        return type(caught.value), str(caught.value)

    stock, ours = stock_then_installed(tiny.make(kind), fail)
    assert ours == stock


def test_special_tokens_outside_the_vocabulary():
    options = {"eos_token_id": [-1, N_VOCAB + 5], "do_sample": True, "top_k": 1, **DETAILED}
    stock, ours = stock_then_installed(tiny.make("decoder"), lambda each: each.generate(**options))
    assert_same(ours, stock)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_row_that_cannot_be_sampled_is_a_runtime_error(value):
    def fail(subject):
        with pytest.raises(RuntimeError):
            subject.generate(do_sample=True, logits_processor=[lambda ids, row: row + value])

    stock_then_installed(tiny.make("decoder"), fail)


def other_tokenizer():
    return {
        "assistant_model": tiny.make("narrow-decoder").model,
        "tokenizer": tiny.tokenizer(),
        "assistant_tokenizer": tiny.tokenizer(N_VOCAB - 16, shift=7),
    }


SPECULATIONS = {
    "decoder": ("decoder", lambda: {"assistant_model": tiny.make("decoder", seed=1).model}),
    "twin": ("decoder", lambda: {"assistant_model": tiny.make("decoder").model}),
    "t5": ("t5", lambda: {"assistant_model": tiny.make("t5", seed=1).model}),
    "whisper": ("whisper", lambda: {"assistant_model": tiny.make("whisper", seed=1).model}),
    "other-tokenizer": ("decoder", other_tokenizer),
    "lookup": ("decoder", lambda: {"prompt_lookup_num_tokens": 3}),
    "early-exit": ("decoder", lambda: {"assistant_early_exit": 1}),
}


@pytest.mark.parametrize("options", [{}, PENALTIES], ids=["plain", "penalties"])
@pytest.mark.parametrize("speculation", SPECULATIONS)
def test_greedy_speculation(speculation, options):
    kind, helper = SPECULATIONS[speculation]
    stock, ours = stock_then_installed(
        tiny.make(kind), lambda each: each.generate(1, **helper(), **options, **DETAILED)
    )
    assert ours.sequences.tolist() == stock.sequences.tolist()
    torch.testing.assert_close(ours.scores, stock.scores, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("own", [{}, {"dry_multiplier": 2, "logit_bias": {N_VOCAB - 9: 2}}])
@pytest.mark.parametrize("speculation", SPECULATIONS)
def test_sampled_speculation_gives_the_plain_text_and_scores(speculation, own):
    kind, helper = SPECULATIONS[speculation]
    subject = tiny.make(kind)
    install(subject.model, **own)
    options = {"seed": 3, "temperature": 0.9, "top_k": 9, "min_new_tokens": 8, **PENALTIES}
    plain = subject.generate(1, **options, **DETAILED)
    assisted = subject.generate(1, **helper(), **options, **DETAILED)
    assert assisted.sequences.tolist() == plain.sequences.tolist()
    torch.testing.assert_close(assisted.scores, plain.scores, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "options",
    [{"do_sample": False}, {"do_sample": False, **PENALTIES}, {"top_k": 1}, {"num_beams": 2}],
    ids=str,
)
@pytest.mark.parametrize("at_the_start", [False, True])
def test_text_pipelines(options, at_the_start):
    def run(subject):
        first, later = (options, {}) if at_the_start else ({}, options)
        pipe = transformers.pipeline(
            "text-generation", subject.model, None, tiny.tokenizer(), **first
        )
        return pipe(["w5 w6 w7", "w9"], max_new_tokens=8, **later)

    stock, ours = stock_then_installed(tiny.make("decoder"), run)
    assert ours == stock


def test_continuous_batching():
    def run(subject):
        config = transformers.GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=END)
        sizes = transformers.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=32)
        results = subject.model.generate_batch(tiny.PROMPTS.tolist(), config, sizes, warmup=False)
        return [result.generated_tokens for result in results.values()]

    stock, ours = stock_then_installed(tiny.make("decoder"), run)
    assert [len(tokens) for tokens in stock] == [4, 4]
    assert ours == stock


def test_a_custom_loop_gets_stocks_config_and_processors():
    def loop(model, input_ids, logits_processor, stopping_criteria, generation_config, **kwargs):
        return generation_config.do_sample, [type(each) for each in logits_processor]

    options = {"custom_generate": loop, "do_sample": True, "top_p": 0.5, **PENALTIES}
    stock, ours = stock_then_installed(tiny.make("decoder"), lambda each: each.generate(**options))
    assert ours == stock


def test_stopping_criteria_see_the_true_scores():
    def run(subject):
        seen = []

        def note(input_ids, scores, **kwargs):
            seen.append(scores[-1].clone())
            return torch.zeros(len(input_ids), dtype=torch.bool)

        subject.generate(do_sample=True, max_new_tokens=1, stopping_criteria=[note], **DETAILED)
        return seen

    stock, ours = stock_then_installed(tiny.make("decoder"), run)
    torch.testing.assert_close(ours, stock)


def test_greedy_leaves_pytorchs_generator_alone():
    def run(subject):
        subject.generate(**PENALTIES)
        return torch.rand(4).tolist()

    stock, ours = stock_then_installed(tiny.make("decoder"), run)
    assert ours == stock
