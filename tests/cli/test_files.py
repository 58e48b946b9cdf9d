"""Files as people save them give the clean file's result; broken ones get one line."""

import io
import os
import resource

import numpy as np
import pytest
from conftest import GPT2, assert_refused, random_logits

LOGITS = random_logits(3, 30001).astype(np.float16).astype(np.float32)
REQUEST = {"top_k": 8, "seed": 1}
PENALTIES = {"dialect": "vllm", "repeat_penalty": 2, "presence_penalty": 1, "seed": 1}


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version=version)
    return file.getvalue()


def with_header(dictionary):
    return b"\x93NUMPY\x01\x00" + len(dictionary).to_bytes(2, "little") + dictionary + bytes(8)


def with_shape(shape):
    return with_header(b"{'descr': '<f4', 'fortran_order': False, 'shape': %b}" % shape)


@pytest.mark.parametrize("dtype", ["<f2", ">f2", "<f4", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize(("order", "version"), [("C", (3, 0)), ("F", (2, 0))])
def test_every_layout_gives_one_result(cli, dtype, order, version):
    file = saved(LOGITS.astype(dtype, order=order), version)
    assert cli.rows(file, REQUEST, "--kept") == cli.rows(LOGITS, REQUEST, "--kept")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 3, -1), (3, 1, -1)])
def test_a_models_output_may_keep_an_axis_of_one(cli, shape, order):
    file = saved(np.asarray(LOGITS.reshape(shape), order=order))
    assert cli.rows(file, REQUEST, "--kept") == cli.rows(LOGITS, REQUEST, "--kept")


def test_headers_from_other_writers(cli):
    file = with_header(b'{"shape":(1L,2L),"fortran_order":False,"descr":"f4"}\n')
    assert cli.rows(file, {}, "--kept")[0]["kept"] == [[0, 0.5], [1, 0.5]]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (b"", "empty"),
        (b"0.5, 1.5\n", "not a .npy"),
        (b"PK\x03\x04" + bytes(40), ".npz"),
        (b"\x93NUMPY", "truncated"),
        (b"\x93NUMPY\x04\x00" + bytes(40), "version 4"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header"),
        (saved(LOGITS)[:40], "truncated"),
        (saved(LOGITS)[:-1], "truncated"),
        (saved(LOGITS) * 2, "more bytes"),
        (saved([1, 2]), "i8"),
        (saved(np.zeros(2, [("a", "f4")])), "dtype"),
        (saved(np.float32(1)), "1-D or 2-D"),
        (saved(np.zeros((2, 2, 2))), "(2,2,2)"),
        (saved(np.zeros((0, 2))), "empty"),
        (saved(np.zeros(2**22 + 1, np.float16)), "4194304"),
        (with_shape(b"(1000000, 1000000)"), "truncated"),
        (with_shape(b"(4294967296, 4294967296)"), "too large"),
        (with_shape(b"(-1, 2)"), "shape"),
        (with_header(b"{'descr': '<f4'}"), "shape"),
        (with_header(b"{'descr': '}"), "dtype"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_logits(cli, file, cause):
    result = cli.on("sample", file, {})
    assert_refused(result, cause)
    assert "logits.npy" in result.stderr


@pytest.mark.parametrize(
    "history",
    [
        b'\xef\xbb\xbf{"prompt": [0],\r\n"output": [1]}\r\n',
        b'{"Output": [1.0], "PROMPT": [0]}',
        b'{"prompt": [[0]], "output": [[1]]}',
    ],
)
def test_histories_as_people_save_them(cli, history):
    inputs = ([2, 2, 2], PENALTIES, "--kept")
    [row] = cli.rows(*inputs, history=history)
    assert [token for token, _ in row["kept"]] == [2, 0, 1]
    assert [row] == cli.rows(*inputs, history={"prompt": [0], "output": [1]})


def test_a_history_may_leave_parts_out(cli):
    assert cli.rows([2, 2], PENALTIES, history={"prompt": None}) == cli.rows([2, 2], PENALTIES)


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        (b"[0, 1]", '{"prompt"'),
        (b'{"outptu": [0]}', "outptu"),
        (b'{"prompt": [0], "prompt": [1]}', "twice"),
        (b'{"prompt": "Hello"}', "array of token ids"),
        (b'{"prompt": [[0], [1]]}', "one array"),
        (b'{"prompt": [0, [1]]}', "one array"),
        (b'{"prompt": [0, 0.5]}', "prompt[1]"),
        (b'{"output": [-1]}', "output[0]"),
        (b'{"output": [4294967296]}', "output[0]"),
        (b'{"output": [2]}', "output"),
        (b'{"prompt": [0,', "not valid JSON"),
        (b"[" * 100000, '{"prompt"'),
        ('{"prompt": []}'.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_histories(cli, history, cause):
    assert_refused(cli.on("sample", [0, 1], {}, history=history), cause)


def capped(cli, mib, *arguments):
    """Runs `sample` with a cap on its heap and on its processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mib << 20, mib << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    return cli.run("sample", *arguments, preexec_fn=cap)


def wide_request(field):
    return b'{"%s": [' % field + b"[0]," * (2**22 - 9) + b"0]}"


def test_a_huge_field_that_is_passed_over_fits_the_cap(cli):
    request = cli.write("huge", wide_request(b"messages"))
    assert capped(cli, 128, cli.write("a.npy", [0]), "--request", request).returncode == 0


@pytest.mark.parametrize(
    ("option", "content", "mib", "cause"),
    [
        ("--request", lambda: b'{"n": ' + b"[" * 2**23, 128, "32 levels"),
        ("--request", lambda: wide_request(b"bad_words_ids"), 128, "bad_words_ids"),
        ("--history", lambda: b'{"prompt": [' + b"0," * 2**24 + b"0]}", 384, "16777216"),
    ],
    ids=["deep", "wide", "long"],
)
def test_huge_input_is_refused_within_a_cap(cli, option, content, mib, cause):
    files = {"--request": cli.write("request.json", {}), option: cli.write("huge", content())}
    assert_refused(capped(cli, mib, cli.write("a.npy", [0]), *sum(files.items(), ())), cause)


def test_a_huge_row_is_refused_unread(cli):
    os.truncate(cli.folder / cli.write("a.npy", with_shape(b"(4294967296,)")), 2**34 + 128)
    assert_refused(capped(cli, 128, "a.npy", "--request", cli.write("r.json", {})), "4194304")


def test_an_endless_request_is_refused(cli):
    assert_refused(cli.run("sample", cli.write("a.npy", [0]), "--request", "/dev/zero"), "16 MiB")


@pytest.mark.parametrize("size", [0, 4, 100_000, 5_000_000])
def test_a_truncated_model(cli, size):
    with GPT2.open("rb") as model:
        cli.write("broken.gguf", model.read(size))
    assert_refused(cli.run("generate", "-m", "broken.gguf", "-p", "Hi"), "broken.gguf")
