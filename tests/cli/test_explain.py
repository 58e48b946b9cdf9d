import json

import numpy as np
import pytest
from conftest import GPT2, assert_refused, random_logits

LOGITS = np.log([0.4, 0.3, 0.2, 0.1])


def stages_with_flags(cli, *flags):
    result = cli.run("explain", cli.write("logits.npy", LOGITS), "--json", *flags)
    return [stage["stage"] for stage in json.loads(result.stdout)["stages"][1:]]


def test_each_removal_goes_to_its_stage(cli):
    request = {"logit_bias": [[1, False]], "top_k": 2, "min_p": 0.6}
    [row] = cli.rows(LOGITS, request, command="explain")
    removed = {stage["stage"]: dict(stage["removed"]) for stage in row["stages"]}
    assert removed == {
        "logits": {},
        "logit_bias": pytest.approx({1: 0.3}),
        "top_k": pytest.approx({3: 1 / 7}),
        "min_p": pytest.approx({2: 1 / 3}),
    }
    assert [stage["n_kept"] for stage in row["stages"]] == [4, 3, 2, 1]


def test_it_ends_where_sample_ends(cli):
    inputs = (random_logits(5, 300), {"top_p": 0.9, "xtc_probability": 0.5, "seed": 2})
    explained = cli.rows(*inputs, "--top", 300, command="explain")
    for ours, sampled in zip(explained, cli.rows(*inputs, "--kept"), strict=True):
        assert (ours["token"], ours["stages"][-1]["top"]) == (sampled["token"], sampled["kept"])
    assert cli.rows(*inputs, "--top", 300, "--row", 4, command="explain") == explained[4:]


def test_the_stage_that_empties_a_row_is_shown(cli):
    result = cli.on("explain", [0, -np.inf], {"logit_bias": [[0, False]]})
    assert result.returncode == 1
    assert "logit_bias: 0 kept, 1 removed" in result.stdout
    assert "failed: no_candidate" in result.stdout


def test_a_model_and_a_prompt_give_a_chart_with_texts(cli):
    result = cli.run("explain", "-m", GPT2, "-p", "The United States of", "--top-k", 1)
    assert "top_k: 1 kept, 50256 removed" in result.stdout
    assert "█" * 30 in result.stdout
    assert result.stdout.endswith('drawn: 2253 " America"\n')


def test_flags_start_from_the_defaults_of_llama_cpp(cli):
    assert stages_with_flags(cli) == ["top_k", "top_p", "min_p", "temperature"]
    assert stages_with_flags(cli, "--mirostat", 2) == ["temperature", "mirostat_2"]
    assert stages_with_flags(cli, "--top-k", 2, "--mirostat", 2)[0] == "top_k"


def test_flags_override_a_request_file(cli):
    request = cli.write("request.json", {"top_k": 2, "top_p": 0.5})
    assert stages_with_flags(cli, "--top-k", 0, "--request", request) == ["top_p"]


def test_it_needs_one_source_of_logits(cli):
    assert_refused(cli.run("explain"), "either")
    assert_refused(cli.on("explain", LOGITS, {}, "-p", "Hi"), "either")
    assert_refused(cli.on("explain", LOGITS, {}, "--row", 1), "--row")


@pytest.mark.parametrize("order", [["penalties", "dry"], ["temperature", "penalties", "dry"]])
def test_a_penalty_and_dry_show_what_they_demote(cli, order):
    request = {"presence_penalty": 0.5, "dry_multiplier": 2, "temperature": 0.5, "samplers": order}
    history = {"output": [1, 2, 0, 1, 2]}
    [row] = cli.rows(LOGITS, request, "--top", 2, command="explain", history=history)
    *others, penalties, dry = row["stages"]
    assert [stage["n_demoted"] for stage in row["stages"]] == [0] * len(others) + [3, 1]
    changes = [{d["token"]: d["logit_change"] for d in s["demoted"]} for s in (penalties, dry)]
    assert changes == [pytest.approx({0: -0.5, 1: -0.5}), pytest.approx({0: -2})]
    assert dry["demoted"][0]["before"] == penalties["demoted"][0]["after"]
    chart = cli.on("explain", LOGITS, request, history=history).stdout
    assert "dry: 4 kept, 1 demoted" in chart
    assert "demoted by 2 " in chart
