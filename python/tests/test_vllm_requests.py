"""What the vLLM plug-in decides without vLLM: its switch, and which fields are its settings."""

import os
import subprocess
import sys
from types import SimpleNamespace as Fields

import pytest

from tokendraw import Error, Sampler
from tokendraw._vllm_request import FROM_BODY, check_combination, check_defaults, settings_of
from tokendraw._vllm_switch import SWITCH, check_release, server_defaults


def settings(extra_args, defaults=None):
    return settings_of(Fields(extra_args=extra_args), defaults or {})


@pytest.mark.parametrize("given", [{"Top-A": 0.1}, {"bad_words": ["a"]}, {"rep_pen": 1.1}])
def test_a_setting_counts_in_any_spelling_and_vllms_keys_are_left(given):
    vllms = {"kv_cache_report_mode": "full", "prefix_lm_len": 3, "kv_transfer_params": {}}
    assert settings(given) == settings(given | vllms) == given


def test_other_plug_ins_keys_are_left():
    others = {"target_token": 1, "user": "a", "format": "b", "top_n": 2, "ngram_size": 3}
    assert settings(others) == {}
    assert settings(others | {"tokendraw": '{"top_a": 0.1}'}) == {"top_a": 0.1}


@pytest.mark.parametrize("beside", [{}, {"tokendraw": {"top_a": 0.1}}])
def test_a_misspelling_is_refused(beside):
    with pytest.raises(Error, match="dry_multiplier"):
        Sampler(5, settings({"dry_multipler": 2} | beside))


def test_the_nearest_source_wins():
    defaults = {"top_a": 0.1, "tfs_z": 0.1, "typical_p": 0.1}
    given = {FROM_BODY: {"tfs": 0.2, "typical_p": 0.2}, "typ_p": 0.3}
    assert settings(given, defaults) == {"top_a": 0.1, "tfs": 0.2, "typ_p": 0.3}


@pytest.mark.parametrize("name", ["seed", "n_probs", "top_logprobs", "post_sampling_probs"])
def test_what_only_vllm_can_do_is_refused(name):
    with pytest.raises(Error, match=name):
        settings({name: 1})
    assert name == "seed" or settings({name: 0}) == {}


@pytest.mark.parametrize("name", ["temp", "top_k", "repetition_penalty", "seed"])
def test_a_default_that_no_request_could_replace_is_refused(name):
    check_defaults({"dry_multiplier": 1, "logit_bias": {1: 1}})
    with pytest.raises(Error, match="vLLM has its own default"):
        check_defaults({name: 1})


@pytest.mark.parametrize(
    ("given", "speculation"),
    [({"temp": 1}, None), ({"mirostat": 2}, None), ({"watermark_key": 1}, None), ({"top_a": 1}, 1)],
)
def test_nothing_cancels_vllms_watermark_or_is_cancelled_by_it(given, speculation):
    config = Fields(watermark_config=Fields(), speculative_config=speculation)
    with pytest.raises(Error, match="watermark"):
        check_combination(Fields(trace_decode_token_ids=None), given, config, True)


def test_the_servers_key_stays_and_is_not_shown(monkeypatch):
    with pytest.raises(Error, match=r"^watermark_key: this server has its own$"):
        settings({"Watermark-Key": 1}, {"watermark_key": 2})
    monkeypatch.setenv(SWITCH, '{"watermark_key": "secret"')
    with pytest.raises(SystemExit, match=SWITCH) as raised:
        server_defaults()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("version", ["0.30.0", "0.37.0rc1", "1.0", "dev"])
def test_other_releases_are_refused(version):
    check_release("0.32.0+cpu")
    check_release("0.36.1.dev5")
    with pytest.raises(SystemExit, match=version):
        check_release(version)


@pytest.mark.parametrize(
    ("switch", "printed"),
    [("0", ""), ("1", "tokendraw: vLLM 0.32 to 0.36 is needed, and this is 0.30.0\n")],
)
def test_the_entry_point_acts_only_when_switched_on(tmp_path, switch, printed):
    (tmp_path / "vllm.py").write_text('__version__ = "0.30.0"')
    run = subprocess.run(
        [sys.executable, "-c", "import tokendraw._vllm_switch as switch; switch.register()"],
        env=os.environ
        | {SWITCH: switch, "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (int(switch), printed)
