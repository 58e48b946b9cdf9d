"""tokendraw detect, on what tokendraw generate writes."""

import json

from conftest import GPT2, assert_refused

KEY = "31337-is-secret"


def detected(cli, *arguments, **options):
    result = cli.run("detect", "--json", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_generated_text_is_found_by_its_key_alone(cli):
    settings = ("--temp", 1.2, "--min-p", 0, "--ignore-eos", "--watermark-key", KEY)
    prompt = ("-m", GPT2, "-p", "Yesterday", "-n", 48, "-s", 1, "-t", 1)
    written = cli.run("generate", *prompt, *settings, "--save-history", "history.json")
    assert written.returncode == 0, written.stderr
    assert (
        "31337" not in written.stdout + written.stderr + (cli.folder / "history.json").read_text()
    )

    tokens = detected(cli, "--history", "history.json", "--watermark-key", KEY)
    assert tokens["p_value"] < 1e-9
    assert tokens["n_scored"] <= 44
    request = cli.write("request.json", {"watermark_key": KEY, "top_k": 3})
    text = detected(cli, "-", "-m", GPT2, "--request", request, input=written.stdout)
    assert text["p_value"] < 1e-6
    other = cli.run("detect", "--history", "history.json", "--watermark-key", -7)
    assert float(other.stdout.split()[1].rstrip(",")) > 1e-3


def test_no_report_shows_the_key(cli):
    for command in ("sample", "explain"):
        for options in ([], ["--json"]):
            request = {"watermark_key": 31337, "seed": 1, "temperature": 0}
            result = cli.on(command, [1, 2, 3], request, *options)
            assert result.returncode == 0
            assert "31337" not in result.stdout + result.stderr
    assert "watermark_key does nothing" in result.stderr


def test_what_is_missing_is_named(cli):
    history = ("--history", cli.write("history.json", {"output": [1, 2]}))
    assert_refused(cli.run("detect", "--watermark-key", 1), "either a file of text or --history")
    assert_refused(cli.run("detect", *history), "give the key")
    assert_refused(
        cli.run("detect", *history, "--request", cli.write("r.json", {})), "none is given"
    )
    assert_refused(cli.run("detect", "history.json", "--watermark-key", 1), "tokenizer")
