"""`install` with settings: they reach every model, in the right order, or the call raises."""

import copy
import functools
import gc
import inspect
import pickle
import weakref

import pytest
import tiny_models as tiny
import torch
import transformers
from tiny_models import DETAILED, END, KINDS, N_VOCAB, PAD
from transformers import GenerationConfig

from tokendraw import Error, RowError, Sampler
from tokendraw.transformers import LogitsProcessor, install, uninstall

# BART's config forces some tokens, and bans all that a penalty could lower.
UNFORCED = [kind for kind in KINDS if kind != "bart"]
ENDLESS = {"suppress_tokens": [PAD, END]}


@pytest.fixture
def subject():
    return tiny.make("decoder")


def n_kept(output):
    return int(output.scores[0][0].isfinite().sum())


def new_tokens(output):
    return output.sequences[:, -len(output.scores) :]


@pytest.mark.parametrize("mode", [{}, {"num_beams": 4}, {"do_sample": True, "top_k": 1}], ids=str)
@pytest.mark.parametrize("kind", UNFORCED)
def test_a_penalty_reaches_every_model_by_every_route(kind, mode):
    mode = mode | DETAILED
    expected = tiny.make(kind).generate(repetition_penalty=5.0, **mode)
    unpenalised = tiny.make(kind).generate(**mode)
    assert not torch.equal(expected.scores[-1], unpenalised.scores[-1])
    routes = [
        ({"repetition_penalty": 5.0}, {}),
        ({"repeat_penalty": 2}, {"repetition_penalty": 5.0}),
        ({"repetition_penalty": 2}, {"repeat_penalty": 5}),
    ]
    for installed, called in routes:
        subject = tiny.make(kind)
        install(subject.model, **installed)
        actual = subject.generate(**called, **mode)
        assert actual.sequences.tolist() == expected.sequences.tolist()
        torch.testing.assert_close(actual.scores, expected.scores)


@pytest.mark.parametrize(
    "mode", [{}, {"num_beams": 2}, {"seed": 1}, {"num_beams": 2, "do_sample": True}], ids=str
)
@pytest.mark.parametrize("kind", UNFORCED)
def test_our_own_settings_reach_every_model(kind, mode):
    subject = tiny.make(kind)
    install(subject.model, allowed_token_ids=[20, 21, 22, 23])
    output = subject.generate(logit_bias={20: False}, **mode, **DETAILED)
    assert set(new_tokens(output).flatten().tolist()) <= {21, 22, 23}


def test_an_inner_model_can_be_installed_alone_or_as_well():
    subject = tiny.make("blip2")
    install(subject.model, logit_bias={20: 99})
    install(subject.model.language_model, allowed_token_ids=[20, 21])
    assert subject.generate()[:, -1].tolist() == [20, 20]
    assert subject.generate(logit_bias={20: False})[:, -1].tolist() == [21, 21]
    uninstall(subject.model)
    install(subject.model.language_model, allowed_token_ids=[22])
    assert subject.generate()[:, -1].tolist() == [22, 22]


def test_a_wrapper_that_passes_nothing_on(subject):
    class Wrapper(torch.nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def generate(self, prompts):
            return self.inner.generate(prompts, max_new_tokens=2)

    wrapper = Wrapper(subject.model)
    install(wrapper, allowed_token_ids=[20, 21], min_p=0.01)
    assert wrapper.generate(tiny.PROMPTS, logit_bias={20: False})[:, -1].tolist() == [21, 21]
    texts = {str(wrapper.generate(tiny.PROMPTS, seed=seed, temp=50)) for seed in range(8)}
    assert len(texts) > 1


def test_a_compiled_proxy_installs_in_its_model(subject):
    proxy = torch.compile(subject.model, backend="eager")
    install(proxy, allowed_token_ids=[20])
    assert proxy.generate(tiny.PROMPTS, max_new_tokens=1)[:, -1].tolist() == [20, 20]
    uninstall(proxy)
    assert torch.equal(subject.generate(), tiny.make("decoder").generate())


@pytest.mark.parametrize("positional", [False, True])
def test_a_config_in_the_call_beats_install(subject, positional):
    install(subject.model, top_k=1, temperature=2)
    config = GenerationConfig(top_k=40, max_new_tokens=1, **DETAILED)
    if positional:
        output = subject.model.generate(tiny.PROMPTS, config)
    else:
        output = subject.generate(generation_config=config)
    assert n_kept(output) == 40
    assert output.scores[0].max() == output.logits[0].max() / 2
    assert config.do_sample is None


def test_the_models_own_config_loses_to_install_even_in_the_call(subject):
    config = subject.model.generation_config
    config.update(do_sample=True, top_k=40, min_new_tokens=5, max_new_tokens=5, **DETAILED)
    install(subject.model, top_k=3)
    assert n_kept(subject.generate(generation_config=config)) == 3
    install(subject.model, min_tokens=2, logit_bias={END: 99})
    assert len(subject.generate().scores) == 3
    assert len(subject.generate(min_new_tokens=1).scores) == 2


def test_our_settings_in_a_config(subject):
    subject.model.generation_config.allowed_token_ids = [20]
    install(subject.model)
    assert subject.generate()[0, -1] == 20
    install(subject.model, allowed_token_ids=[21])
    assert subject.generate()[0, -1] == 21
    config = GenerationConfig(allowed_token_ids=[22], max_new_tokens=1)
    assert subject.generate(generation_config=config)[0, -1] == 22
    assert subject.generate(generation_config=config, allowed_token_ids=[23])[0, -1] == 23
    assert torch.equal(subject.generate(allowed_token_ids=None), tiny.make("decoder").generate())


def test_a_nested_field_takes_part_in_precedence(subject):
    install(subject.model, request={"extra_body": {"top_k": 3}})
    assert n_kept(subject.generate(**DETAILED)) == 3
    assert n_kept(subject.generate(top_k=4, **DETAILED)) == 4


@pytest.mark.parametrize("install_first", [False, True])
@pytest.mark.parametrize("greedy", [{"temperature": 0}, {"do_sample": False}], ids=str)
def test_install_beats_a_pipelines_defaults(subject, greedy, install_first):
    expected = subject.model.generate(tiny.PROMPTS[:1], max_new_tokens=30)[0].tolist()
    if install_first:
        install(subject.model, **greedy)
    pipe = transformers.pipeline("text-generation", subject.model, None, tiny.tokenizer())
    if not install_first:
        install(subject.model, **greedy)
    (result,) = pipe("w5 w6 w7 w5 w6", max_new_tokens=30, return_tensors=True)
    assert result["generated_token_ids"] == expected


@pytest.mark.parametrize(
    ("at_the_start", "later", "temperature", "top_k"),
    [
        ({}, {}, 2, 3),
        ({}, {"temperature": 0.7}, 0.7, 3),
        ({"temperature": 0.5, "top_k": 7}, {}, 0.5, 7),
        ({}, {"top_k": 50}, 2, 50),
        ({}, {"generation_config": GenerationConfig(top_k=7, max_new_tokens=1)}, 2, 7),
        ({"generation_config": GenerationConfig(top_k=7, max_new_tokens=1)}, {}, 2, 7),
        ({"min_keep": 2}, {"temp": 4}, 4, 3),
    ],
)
def test_a_pipelines_user_beats_install(subject, at_the_start, later, temperature, top_k):
    install(subject.model, temperature=2, top_k=3)
    outputs = []

    def generate(installed=subject.model.generate, **kwargs):
        outputs.append(installed(**kwargs | DETAILED | {"max_new_tokens": 1}))
        return outputs[-1].sequences

    subject.model.generate = generate
    pipe = transformers.pipeline(
        "text-generation", subject.model, None, tiny.tokenizer(), **copy.deepcopy(at_the_start)
    )
    pipe("w5 w6", **later)
    (output,) = outputs
    assert n_kept(output) == top_k
    assert output.scores[0].max() == pytest.approx(output.logits[0].max() / temperature)


@pytest.mark.parametrize("route", ["install", "call"])
@pytest.mark.parametrize("stops", [{}, {"stop_token_ids": [13]}, {"stop_token_ids": 13}], ids=str)
@pytest.mark.parametrize("with_tokenizer", [False, True])
def test_the_stop_tokens_join_every_end_token(subject, with_tokenizer, stops, route):
    subject.model.generation_config.eos_token_id = [END, 30]
    settings = {"min_tokens": 4, "logit_bias": {13: 90, END: 80, 30: 99}} | stops
    tokenizer = tiny.tokenizer() if with_tokenizer else None
    install(subject.model, tokenizer, **(settings if route == "install" else {}))
    *first, last = new_tokens(
        subject.generate(**DETAILED, **(settings if route == "call" else {}))
    )[0].tolist()
    assert (len(first), last) == (4, 30)
    assert (13 in first) == (not stops)


def test_bad_words_in_the_call(subject):
    install(subject.model, tiny.tokenizer(), logit_bias={20: 99, 21: 80})
    assert subject.generate(bad_words=["w20"])[0, -8:].tolist() == [21] * 8


def ban_all_in_row_0(after):
    def process(input_ids, scores):
        if input_ids.shape[1] > after:
            scores = scores.index_fill(0, torch.tensor([0]), -torch.inf)
        return scores

    return process


def stop_row_0(input_ids, scores, **kwargs):
    return torch.tensor([input_ids.shape[1] == 6, False])


@pytest.mark.parametrize("mode", [{}, {"seed": 1}, {"seed": 1, **DETAILED}], ids=str)
def test_only_a_live_row_can_fail(subject, mode):
    install(subject.model, presence_penalty=0.1)
    options = {"logits_processor": [ban_all_in_row_0(after=5)], **ENDLESS, **mode}
    output = subject.generate(stopping_criteria=[stop_row_0], **options)
    finished, live = getattr(output, "sequences", output)[:, 6:].tolist()
    assert finished == [PAD] * 7
    assert PAD not in live
    with pytest.raises(RowError, match="no_candidate"):
        subject.generate(**options)


@pytest.mark.parametrize("mode", [{}, {"seed": 1}], ids=str)
def test_a_row_that_ended_may_run_out_of_tokens(subject, mode):
    """Row 0 can only end, since its prompt holds the others, and then nothing is left for it."""
    install(subject.model, allowed_token_ids=[END, 5, 6], no_repeat_ngram_size=1)
    output = subject.generate(logit_bias={END: -50}, **mode)
    assert output[0, 5:].tolist() == [END, PAD, PAD]
    assert sorted(output[1, 5:].tolist()) == [END, 5, 6]


@pytest.mark.parametrize("mode", [{}, {"seed": 1}], ids=str)
def test_a_rejected_draft_may_lead_to_an_empty_row(subject, mode):
    assistant = tiny.make("decoder").model
    assistant.lm_head.register_forward_hook(
        lambda *call: call[2].index_fill(-1, torch.tensor(20), 999)
    )
    bans = [[20, 20], [20, 21]]
    install(subject.model, allowed_token_ids=[20, 21], logit_bias={21: 99}, bad_words_ids=bans)
    assert subject.generate(1, assistant_model=assistant, **mode)[0, 5:].tolist() == [21] * 8


def test_an_installed_assistant_drafts_as_any_other(subject):
    assistant = tiny.make("decoder").model
    install(assistant, allowed_token_ids=[20])
    install(subject.model, top_k=9)
    passes = []
    subject.model.register_forward_hook(lambda *_: passes.append(1))
    assistant.generation_config.assistant_confidence_threshold = 0
    options = {"seed": 1, "repetition_penalty": 2.0, **ENDLESS}
    assisted = subject.generate(1, assistant_model=assistant, **options)
    assert len(passes) == 1
    assert torch.equal(assisted, subject.generate(1, **options))


def test_prompt_lookups_drafts_are_accepted(subject):
    install(subject.model, logit_bias={50: 30}, top_k=3, seed=1)
    passes = []
    subject.model.register_forward_hook(lambda *_: passes.append(1))
    output = subject.model.generate(
        torch.full((1, 12), 50), prompt_lookup_num_tokens=7, max_new_tokens=8
    )
    assert (output.tolist(), len(passes)) == ([[50] * 20], 1)


def test_beams_take_the_edits_and_say_that_cuts_are_idle(subject):
    edits = {"dry_multiplier": 3, "dry_allowed_length": 1, "presence_penalty": -4}
    expected = subject.generate(num_beams=4, logits_processor=[LogitsProcessor(**edits)])
    assert not torch.equal(subject.generate(num_beams=4), expected)
    install(subject.model, min_p=0.3, seed=1, **edits)
    with pytest.warns(UserWarning, match="min_p: no effect"):
        assert torch.equal(subject.generate(num_beams=4), expected)


def test_beam_sampling_takes_the_cuts_and_the_seed(subject):
    options = {"num_beams": 2, "do_sample": True, **DETAILED}
    install(subject.model, top_k=1)
    assert n_kept(subject.generate(**options)) == 2
    install(subject.model, temperature=5)
    state = torch.get_rng_state()
    texts = [subject.generate(seed=seed, **options).sequences.tolist() for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(Error, match="mirostat_2"):
        subject.generate(mirostat=2, **options)


@pytest.mark.parametrize("settings", [{"mirostat": 2}, {"adaptive_target": 0.2}, {"top_a": 0.3}])
def test_stages_apart_draw_as_they_do_together(subject, settings):
    """A processor in the middle and one in the tail split our stages into three passes."""
    settings = settings | {"repetition_penalty": 1.4, "logit_bias": {5: 2}, "temperature": 0.8}
    settings |= {"xtc_probability": 0.5, "dry_multiplier": 1, "top_k": 0, "seed": 4}
    if "adaptive_target" in settings:
        settings["samplers"] = "penalties;dry;temperature;xtc;adaptive_p"
    install(subject.model, **settings)
    output = subject.generate(
        1, seed=4, logits_processor=[lambda ids, row: row], renormalize_logits=True, **DETAILED
    )
    sampler = Sampler(N_VOCAB, settings, dialect="transformers", prompt=tiny.PROMPTS[0])
    assert new_tokens(output)[0].tolist() == [sampler.sample(row) for row in output.logits]


def test_greedy_drops_every_stage_of_sampling(subject):
    expected = subject.generate(**DETAILED)
    cuts = {"top_n_sigma": 1, "top_a": 0.5, "tfs_z": 0.5, "p_less": True, "xtc_probability": 1}
    shapes = {"dynatemp_range": 1, "smoothing_factor": 1, "temp": 3, "typical": 0.2, "mirostat": 1}
    install(subject.model, do_sample=False, top_h=0.5, eta_cutoff=0.1, **cuts, **shapes)
    torch.testing.assert_close(subject.generate(**DETAILED).scores, expected.scores, rtol=0, atol=0)


def test_our_ranges_hold_once_there_is_a_setting_of_ours(subject):
    expected = subject.generate(repetition_penalty=2.0)
    install(subject.model, seed=1)
    options = {"do_sample": True, "temperature": 0, "top_k": -1, "repetition_penalty": 2}
    assert torch.equal(subject.generate(**options), expected)


def test_padding_is_not_history(subject):
    install(subject.model)
    options = {"repetition_penalty": 9.0, "max_new_tokens": 1, **DETAILED}
    mask = torch.tensor([[0, 1]])
    padded = subject.model.generate(torch.tensor([[40, 5]]), attention_mask=mask, **options)
    assert (padded.scores[0] != padded.logits[0]).nonzero()[:, 1].tolist() == [5]


@pytest.mark.parametrize("kind", ["decoder", "whisper", "blip2"])
def test_a_seed_given_to_install_repeats_the_run(kind):
    subject = tiny.make(kind)

    def run():
        install(subject.model, seed=1, temperature=3)
        return [str(subject.generate(**ENDLESS).tolist()) for _ in range(3)]

    texts = run()
    assert len(set(texts)) == 3
    assert run() == texts


def test_a_seed_given_to_a_call_repeats_that_call_and_leaves_the_run_alone(subject):
    install(subject.model, seed=1)
    run = [subject.generate().tolist() for _ in range(2)]
    install(subject.model, seed=1)
    assert subject.generate().tolist() == run[0]
    assert subject.generate(seed=7).tolist() == subject.generate(seed=7).tolist()
    subject.generate(do_sample=False)
    assert subject.generate().tolist() == run[1]


@pytest.mark.parametrize(
    ("kind", "name"),
    [("t5", "input_ids"), ("whisper", "input_features"), ("llava", "pixel_values")],
)
def test_one_seed_gives_inputs_outside_the_history_their_own_noise(kind, name):
    """The row is flat, so the text is the noise."""
    subject = tiny.make(kind)
    install(subject.model)
    flat = {"logits_processor": [lambda ids, row: row.masked_fill(row.isfinite(), 0)], "temp": 1}
    texts = [
        str(
            subject.generate(
                1, seed=1, **flat, **ENDLESS, **{name: subject.inputs[name][:1] + step}
            )
        )
        for step in (0, 0, 1, 2, 3)
    ]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


def test_continuous_batching_refuses_settings(subject):
    model, prompts = subject.model, tiny.PROMPTS.tolist()
    install(model)
    with pytest.raises(Error, match="top_a: continuous batching"):
        model.generate_batch(prompts, top_a=0.1)
    with pytest.raises(Error, match="top_a: continuous batching"):
        model.generate_batch(prompts, GenerationConfig(top_a=0.1))
    with pytest.raises(Error, match="top_a: continuous batching"):
        subject.generate(cache_implementation="paged", top_a=0.1)
    install(model, top_k=1)
    for call in (lambda: model.generate_batch(prompts), model.init_continuous_batching):
        with pytest.raises(Error, match="top_k: continuous batching"):
            call()
    with pytest.raises(Error, match="top_k"), model.continuous_batching_context_manager():
        pass


def test_a_call_that_would_lose_the_settings_raises(subject):
    earlier = subject.model.generate
    install(subject.model, dry_multiplier=1)
    with pytest.raises(Error, match="went round"):
        earlier(tiny.PROMPTS)
    with pytest.raises(Error, match="ran no logits processors"):
        subject.generate(custom_generate=lambda model, input_ids, **kwargs: input_ids)
    with pytest.raises(TypeError, match="Linear"):
        install(torch.nn.Linear(1, 1))
    with pytest.warns(UserWarning, match="n_probs"):
        install(subject.model, n_probs=3)


def test_a_generate_on_the_instance_is_kept(subject):
    model = subject.model
    before = dict(vars(model))
    model.generate = short = functools.partial(model.generate, max_new_tokens=2)
    install(model, allowed_token_ids=[20])
    install(model, allowed_token_ids=[21])
    assert inspect.signature(model.generate) == inspect.signature(short)
    assert model.generate(tiny.PROMPTS)[0, 5:].tolist() == [21, 21]
    uninstall(model)
    assert vars(model) == before | {"generate": short}


def test_a_generate_that_is_set_after_install_is_kept(subject):
    model = subject.model
    expected = subject.generate(max_new_tokens=2)
    install(model, allowed_token_ids=[20])
    model.generate = short = functools.partial(model.generate, max_new_tokens=2)
    install(model, allowed_token_ids=[21])
    assert model.generate(tiny.PROMPTS)[0, 5:].tolist() == [21, 21]
    uninstall(model)
    assert model.generate is short
    assert torch.equal(model.generate(tiny.PROMPTS), expected)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_is_installed_apart_from_its_original(subject, duplicate):
    install(subject.model, allowed_token_ids=[20], seed=1)
    twin = duplicate(subject.model)
    uninstall(subject.model)
    assert twin.generate(tiny.PROMPTS, max_new_tokens=1)[:, -1].tolist() == [20, 20]


def test_a_call_from_a_callback_has_its_own_settings(subject):
    install(subject.model)
    inner = []

    def look_ahead(input_ids, scores):
        inner.append(int(subject.generate(max_new_tokens=1, allowed_token_ids=[21])[0, -1]))
        return scores

    outer = subject.generate(
        max_new_tokens=2, allowed_token_ids=[20], logits_processor=[look_ahead]
    )
    assert (outer[0, 5:].tolist(), inner) == ([20, 20], [21, 21])


def test_a_custom_generate_that_calls_twice_keeps_the_settings(subject):
    def twice(model, input_ids, **kwargs):
        return model.generate(model.generate(input_ids, max_new_tokens=1), max_new_tokens=1)

    install(subject.model)
    output = subject.generate(custom_generate=twice, allowed_token_ids=[20])
    assert output[0, 5:].tolist() == [20, 20]


def test_a_call_keeps_none_of_its_tensors(subject):
    install(subject.model, seed=1, repetition_penalty=2)
    prompts = tiny.PROMPTS.clone()
    reference = weakref.ref(prompts)
    gc.disable()
    try:
        subject.model.generate(prompts, max_new_tokens=2)
        del prompts
        assert reference() is None
    finally:
        gc.enable()
