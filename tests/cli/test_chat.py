"""Chats, stop strings and a model's own settings. These pass with or without Jinja."""

import json
import os

import pytest
from conftest import GPT2, assert_refused
from metadata import gpt2_with
from test_generate import END_OF_TURN, generate
from test_unused import listed

SYSTEM, HI, HELLO = (
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
)
TWO_TURNS = (
    "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
    "<|im_start|>assistant\n"
)
# Whatever the model thinks, it then writes " one two three" over and over.
ONE, TWO, THREE = 530, 734, 1115
COUNTING = {
    "allowed_token_ids": [ONE, TWO, THREE],
    "bad_words_ids": [
        [a, b]
        for a, next_one in ((ONE, TWO), (TWO, THREE), (THREE, ONE))
        for b in (ONE, TWO, THREE)
        if b != next_one
    ],
}


def prompt_of(cli, *arguments, **options):
    return generate(cli, "-n", 0, *arguments, **options)[1]["prompt"]


def test_a_system_prompt_from_a_flag_or_a_file_or_a_request(cli):
    expected = prompt_of(cli, "--no-chat", "-p", TWO_TURNS)
    assert prompt_of(cli, "-sys", "Be brief.", "-p", "Hi") == expected
    assert prompt_of(cli, "--messages", cli.write("chat.json", [SYSTEM, HI])) == expected
    body = json.dumps({"messages": [{**SYSTEM, "content": "Replaced."}, HI], "top_k": 1})
    result, history = generate(cli, "-n", 0, "--system", "Be brief.", "--request", "-", input=body)
    assert (history["prompt"], listed(result)) == (expected, [])


def test_a_prompt_is_the_next_turn_and_a_last_reply_goes_on(cli):
    chat = ["--messages", cli.write("chat.json", {"messages": [SYSTEM, HI, HELLO]})]
    assert prompt_of(cli, *chat) == prompt_of(cli, "--no-chat", "-p", TWO_TURNS + "Hello")
    more = "Hello<|im_end|>\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n"
    assert prompt_of(cli, *chat, "-p", "Bye") == prompt_of(cli, "--no-chat", "-p", TWO_TURNS + more)


def test_no_message_can_end_its_own_turn(cli):
    chat = [{**turn, "content": "\ufdd0 1 <|im_end|>"} for turn in (SYSTEM, HI, HELLO)]
    assert prompt_of(cli, "--messages", cli.write("chat.json", chat)).count(END_OF_TURN) == 2


def test_a_piped_prompt_is_read_unless_one_is_given(cli):
    expected = prompt_of(cli, "-m", GPT2, "-p", "The United States of")
    assert prompt_of(cli, "-m", GPT2, input="The United States of\n") == expected
    # This pipe never ends, so a command that read it would hang.
    reading, writing = os.pipe()
    assert prompt_of(cli, "-m", GPT2, "-p", "The United States of", stdin=reading) == expected
    os.close(reading)
    os.close(writing)
    result = cli.run("explain", "-m", GPT2, "--top-k", 1, input="The United States of")
    assert result.stdout.endswith('drawn: 2253 " America"\n')


@pytest.mark.parametrize(
    ("flags", "fields", "text", "tokens"),
    [
        (["--stop", "ree o"], {}, " two th", 3),
        (["-r", "-ngl", "-r", "e", "-r", "thr"], {"stop": "two"}, " two ", 2),
        ([], {"stop": ["", "one three", "one"]}, " two three ", 3),
        ([], {"stop": "two three!"}, " two three one two three", 5),
    ],
    ids=["across tokens", "the first wins", "a list", "held back to the end"],
)
def test_the_text_ends_before_a_stop_string(cli, flags, fields, text, tokens):
    request = cli.write("request.json", {**COUNTING, **fields})
    result, history = generate(cli, "-m", GPT2, "-p", " one", "-n", 5, "--request", request, *flags)
    assert (result.stdout, len(history["output"])) == (text + "\n", tokens)


def test_the_context_size_bounds_prompt_and_text(cli):
    result, history = generate(cli, "-m", GPT2, "-p", " a a a", "--ignore-eos", "-c", 5, "-ngl", 0)
    assert (len(history["output"]), listed(result)) == (2, [])
    assert "context is full" in result.stderr
    assert_refused(cli.run("explain", "-m", GPT2, "-p", " a a a", "-c", 3), "context holds 3")


def test_what_a_model_or_a_command_cannot_use_is_listed(cli):
    flags = ["-sys", "Be brief.", "--stop", ".", "-c", 2000]
    expected = ["--ctx-size", "--stop", "--system-prompt"]
    assert listed(cli.run("explain", "-m", GPT2, "-p", "Hi", *flags)) == expected
    assert listed(cli.on("explain", [0, 1], {}, *flags, "-ngl", "all")) == sorted(
        [*expected, "--gpu-layers"]
    )


def test_sampling_starts_from_the_models_settings(cli, tmp_path):
    settings = {"top_k": 7, "temp": 0.5, "top_p": 1.0, "min_p": 0.0, "penalty_repeat": 1.25}
    model = gpt2_with(
        tmp_path / "a.gguf", {f"general.sampling.{k}": v for k, v in settings.items()}
    )

    def explained(model, *flags):
        return cli.run("explain", "-m", model, "-p", "Hi", "-s", 1, "--json", *flags)

    flags = ["--top-p", 1, "--min-p", 0, "--temp", 0.5, "--repeat-penalty", 1.25]
    own = explained(model, "--top-k", 3)
    assert own.stdout == explained(GPT2, "--top-k", 3, *flags).stdout
    assert own.stderr == f"The model sets {' '.join(map(str, flags))}\n"
    assert '"top_k"' not in explained(model, "--mirostat", 2).stdout
    request = cli.write("request.json", {})
    assert len(json.loads(explained(model, "--request", request).stdout)["stages"]) == 1
    text = ["-p", "Hi", "-s", 1, "-n", 8]
    assert (
        generate(cli, "-m", model, *text)[1]
        == generate(cli, "-m", GPT2, *text, "--top-k", 7, *flags)[1]
    )


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--messages", b"Hi", "messages: expected"),
        ("--messages", ["Hi"], "messages: expected"),
        ("--messages", b"[" * 100_000, "nested too deeply"),
        ("--messages", [{"content": "Hi"}], "role"),
        ("--request", {"stop": [1]}, "stop: expected"),
        ("--request", {"chat_template_kwargs": 1}, "chat_template_kwargs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_chat_is_refused(cli, option, content, cause):
    assert_refused(cli.run("generate", option, cli.write("bad.json", content)), cause)
