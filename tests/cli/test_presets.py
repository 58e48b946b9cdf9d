from typing import Any

from conftest import assert_refused

LOGITS = [-0.5, -1.2, -2.3]


def test_a_yaml_preset_runs_its_temperature_first(cli: Any) -> None:
    preset = cli.write("preset.yaml", b"top_p: 0.75\r\ntemperature: 0.5\r\n")
    arguments = ("sample", cli.write("a.npy", LOGITS), "--request", preset, "--kept", "--json")
    assert '"kept":[[0,1' in cli.run(*arguments).stdout.replace(" ", "")
    assert '"kept":[[0,0.8' in cli.run(*arguments, "--dialect", "llama.cpp").stdout.replace(" ", "")


def test_the_dialect_flag_decides_how_a_file_is_read(cli: Any) -> None:
    preset = {"top_p": 0.75, "temp": 0.5, "sampler_order": [5, 2], "samplers": ["top_p", "temp"]}
    assert_refused(cli.on("sample", LOGITS, preset), "--dialect")
    for dialect, n_kept in (("koboldcpp", 1), ("llama.cpp", 2)):
        (row,) = cli.rows(LOGITS, preset, "--kept", "--dialect", dialect)
        assert len(row["kept"]) == n_kept
