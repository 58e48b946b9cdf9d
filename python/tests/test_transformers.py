"""`install` on models with real weights and tokenizers."""

import copy
import threading

import pytest
import torch
import transformers

from tokendraw import Error, Sampler, Vocabulary
from tokendraw.transformers import install, uninstall

NAME = "distilbert/distilgpt2"
PROMPTS = ["The cat sat on the mat. The cat sat on", "Hello"]
DETAILED = {"return_dict_in_generate": True, "output_logits": True, "output_scores": True}


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


@pytest.fixture(scope="module")
def loaded():
    torch.set_num_threads(1)
    return transformers.AutoModelForCausalLM.from_pretrained(NAME)


@pytest.fixture
def model(loaded):
    config = copy.deepcopy(loaded.generation_config)
    yield loaded
    uninstall(loaded)
    loaded.generation_config = config


@pytest.fixture
def generate(model, tokenizer):
    def run(prompts=PROMPTS[:1], max_new_tokens=8, **options):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True)
        return model.generate(**inputs, max_new_tokens=max_new_tokens, **options)

    return run


def assert_drawn_with(settings, output, tokenizer, prompts=PROMPTS[:1]):
    """Replays the model's logits through a Sampler that never saw any padding."""
    for row, prompt in enumerate(prompts):
        sampler = Sampler(
            len(tokenizer),
            settings,
            dialect="transformers",
            vocabulary=Vocabulary.from_tokenizer(tokenizer),
            prompt=tokenizer.encode(prompt),
        )
        tokens = output.sequences[row, -len(output.logits) :]
        for token, logits, scores in zip(tokens, output.logits, output.scores, strict=True):
            draw = sampler.draw(logits[row], accept=True, processed=True)
            assert token == draw.token
            assert torch.equal(scores[row], draw.processed)
            if token == tokenizer.eos_token_id:
                break


@pytest.mark.parametrize(
    "settings",
    [
        {"dry_multiplier": 0.8, "xtc_probability": 0.5, "repetition_penalty": 1.3, "top_k": 0},
        {"mirostat": 2, "top_k": 0},
    ],
)
def test_a_padded_batch_draws_as_samplers_do(model, tokenizer, generate, settings):
    install(model, tokenizer, seed=1, **settings)
    assert_drawn_with(settings | {"seed": 1}, generate(PROMPTS, **DETAILED), tokenizer, PROMPTS)


def test_the_call_beats_install_which_beats_the_config(model, tokenizer, generate):
    config = {"top_k": 30, "top_p": 0.5, "temperature": 2.0, "repetition_penalty": 9.0}
    model.generation_config.update(do_sample=True, **config)
    model.generation_config.dry_multiplier = 2.0
    install(model, tokenizer, top_p=0.6, repeat_penalty=1.2, seed=1, min_p=0.9)
    output = generate(top_p=0.95, seed=2, top_a=0.1, min_p=None, **DETAILED)
    expected = {"top_p": 0.95, "repetition_penalty": 1.2, "dry_multiplier": 2, "top_a": 0.1}
    assert_drawn_with(config | expected | {"seed": 2}, output, tokenizer)


@pytest.mark.parametrize(
    "options",
    [{}, {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "suppress_tokens": [262]}],
)
def test_greedy_text_is_that_of_transformers(model, generate, options):
    expected = generate(**options)
    install(model)
    assert torch.equal(generate(**options), expected)
    assert torch.equal(generate(**options, do_sample=False, xtc_probability=1), expected)


def test_kept_sets_are_those_of_transformers(model, generate):
    options = {"do_sample": True, "top_p": 0.8, "temperature": 0.7, "max_new_tokens": 1} | DETAILED
    expected = generate(**options).scores[0]
    install(model)
    torch.testing.assert_close(generate(**options).scores[0].softmax(1), expected.softmax(1))


def test_one_seed_gives_different_siblings_and_repeats(model, generate):
    install(model, seed=5)
    texts = generate(PROMPTS[1:], num_return_sequences=3)
    assert len(texts.unique(dim=0)) == 3
    install(model, seed=5)
    assert torch.equal(generate(PROMPTS[1:], num_return_sequences=3), texts)


def test_set_seed_repeats_an_unseeded_run(model, generate):
    install(model)
    runs = []
    for seed in (1, 1, 2):
        transformers.set_seed(seed)
        runs.append(generate(PROMPTS[1:], do_sample=True).tolist())
    assert runs[0] == runs[1] != runs[2]


def test_end_of_text(model, tokenizer, generate):
    end = tokenizer.eos_token_id
    install(model, logit_bias={end: 100}, min_tokens=3)
    new = generate(PROMPTS[1:])[0, 1:].tolist()
    assert (len(new), new.index(end)) == (4, 3)


def test_streaming(model, tokenizer, generate):
    install(model, tokenizer)
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=60)
    thread = threading.Thread(target=generate, kwargs={"streamer": streamer, "seed": 1})
    thread.start()
    pieces = list(streamer)
    thread.join()
    assert len(pieces) > 2
    assert "".join(pieces) == tokenizer.decode(generate(seed=1)[0])


def test_speculation_leaves_the_text_alone(model, generate):
    assistant = copy.deepcopy(model)
    del assistant.transformer.h[5]
    assistant.config.n_layer = 5
    install(model, repetition_penalty=1.1, temperature=0.7)
    expected = generate(seed=1)
    assert torch.equal(generate(seed=1, assistant_model=assistant), expected)
    assert torch.equal(generate(seed=1, prompt_lookup_num_tokens=3), expected)


def test_embeddings_as_input(model, tokenizer):
    embeddings = model.get_input_embeddings()(torch.tensor([tokenizer.encode(PROMPTS[0])]))
    expected = model.generate(inputs_embeds=embeddings, max_new_tokens=4)
    install(model)
    assert torch.equal(model.generate(inputs_embeds=embeddings, max_new_tokens=4), expected)


def test_an_encoder_decoder():
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=99, d_model=16, d_ff=16, num_layers=1, decoder_start_token_id=0
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    inputs = torch.tensor([[5, 6, 0], [7, 8, 9]])
    options = {"attention_mask": inputs != 0, "max_new_tokens": 6, "no_repeat_ngram_size": 1}
    expected = model.generate(inputs, **options)
    install(model)
    assert torch.equal(model.generate(inputs, **options), expected)


def test_a_misspelt_setting_is_refused(model):
    with pytest.raises(Error, match="dry_multiplier"):
        install(model, dry_multiplyer=1)


def test_greedy_transition_scores_are_those_of_transformers(model, generate):
    def transition_scores():
        output = generate(max_new_tokens=3, **DETAILED)
        return model.compute_transition_scores(
            output.sequences, output.scores, normalize_logits=True
        )

    expected = transition_scores()
    install(model)
    assert torch.equal(transition_scores(), expected)


def test_one_seed_gives_prompts_of_one_length_their_own_texts(model, tokenizer, generate):
    names = (
        "John Mary David Sarah James Anna Peter Laura Paul Emma Mark Alice Tom Kate Sam Lucy "
        "Jack Jane Mike Lisa Ben Amy Joe Helen Dan Ruth Bob Susan Tim Grace Max Julia"
    )
    prompts = [f"Yesterday {name} went to the" for name in names.split()]
    assert {len(tokenizer.encode(prompt)) for prompt in prompts} == {5}
    install(model, seed=1)
    assert len(generate(prompts)[:, 5:].unique(dim=0)) >= 30


def test_an_assistant_with_another_tokenizer(model, tokenizer):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    target = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    its_tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    install(target, repetition_penalty=1.2)
    options = dict(its_tokenizer(PROMPTS[0], return_tensors="pt"), max_new_tokens=5, seed=1)
    assisted = target.generate(
        **options, assistant_model=model, tokenizer=its_tokenizer, assistant_tokenizer=tokenizer
    )
    assert torch.equal(assisted, target.generate(**options))


def test_token_healing_mends_the_prompt_as_it_did(model, tokenizer, generate):
    options = {"token_healing": True, "tokenizer": tokenizer, "max_new_tokens": 2}
    prompts = ["The link is http:"]
    expected = generate(prompts, **options)[0, :-2].tolist()
    assert expected != tokenizer.encode(prompts[0])
    install(model, allowed_token_ids=[13])
    assert generate(prompts, **options)[0].tolist() == [*expected, 13, 13]
