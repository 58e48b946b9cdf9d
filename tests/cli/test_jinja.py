"""Chat templates that only a Jinja engine can apply."""

import pytest
from conftest import assert_refused
from metadata import gpt2_with
from test_chat import HI, SYSTEM, prompt_of

END_OF_TEXT = 50256
TEMPLATE = """
{%- for message in messages %}
{%- if message.content == 'Fail' %}{{ raise_exception('no\\nfailing') }}{% endif %}
{{- loop.index }}. {{ message.role | upper }}: {{ message.content }}{{ eos_token }}
{%- endfor %}
{%- if add_generation_prompt %}{{ greeting | default('REPLY') }}:{% endif %}"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "a.gguf"
    return ["-m", gpt2_with(path, {"tokenizer.chat_template": TEMPLATE})]


def test_the_template_is_run_with_the_requests_variables(cli, model):
    body = {"messages": [SYSTEM, HI], "chat_template_kwargs": {"greeting": "Well"}}
    text = "1. SYSTEM: Be brief.<|endoftext|>2. USER: Hi<|endoftext|>Well:"
    assert prompt_of(cli, *model, "--request", cli.write("request.json", body)) == prompt_of(
        cli, *model, "--no-chat", "-p", text
    )


def test_content_in_parts_stays_text(cli, model):
    chat = [{"role": "user", "content": [{"type": "text", "text": "<|endoftext|>"}]}]
    prompt = prompt_of(cli, *model, "--messages", cli.write("chat.json", chat))
    assert prompt.count(END_OF_TEXT) == 1


def test_a_templates_error_is_one_line(cli, model):
    assert_refused(cli.run("generate", *model, "-p", "Fail"), "failing")
