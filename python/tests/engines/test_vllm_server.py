"""Real vLLM servers on the CPU. Each class starts one, which takes about a minute."""

import json
import math
import re
import subprocess
import sys

import openai
import pytest
import vllm
from vllm.v1.watermarking.gumbel import GumbelWatermarkDetector

import manual
import tokendraw
from vllm_server import Server, environment_for

IS_OLDEST = vllm.__version__.startswith("0.32")
N_VOCAB = 49152
PROMPT = "The capital of France is"
LOOP = "one two three one two three one two three one two"
LONG = " ".join(["Rain fell on the old town all through the night."] * 5) + " In the morning"
DRY = {"dry_multiplier": 5, "dry_allowed_length": 1}
SEEDED = {"temperature": 1.2, "top_p": 0.95, "seed": 5, "ignore_eos": True}
GREEDY = [
    (PROMPT, {"logprobs": 3}),
    (LONG, {"logprobs": 1, "echo": True}),
    (LOOP, {"logprobs": 2, "repetition_penalty": 1.8, "frequency_penalty": 1}),
    (PROMPT, {"bad_words": ["Paris"]}),
    (PROMPT, {"structured_outputs": {"regex": " [0-9]{2} [a-c]{3}"}}),
    (PROMPT, {"structured_outputs": {"choice": [" Rome", " Paris, too"]}, "logprobs": 2}),
    (LOOP, {"structured_outputs": {"regex": " three one two three [0-9]+"}}),
    (PROMPT, {"logit_bias": {"2": 100}, "min_tokens": 4}),
]
NO_TOKEN = {"allowed_token_ids": [5], "vllm_xargs": {"tokendraw": '{"logit_bias": [[5, false]]}'}}
PROCESSOR = ("--logits-processors", "tokendraw.vllm:LogitsProcessor")


def greedy_answers(server, count=None):
    return [server.complete(prompt, temperature=0, **body)[0] for prompt, body in GREEDY[:count]]


@pytest.fixture(scope="module")
def stock_answers(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("stock")) as server:
        assert "tokendraw samples" not in server.log
        return greedy_answers(server)


def assert_greedy_equals_stock(server, stock_answers):
    for ours, stock in zip(greedy_answers(server, len(stock_answers)), stock_answers, strict=True):
        assert (ours.token_ids, ours.finish_reason) == (stock.token_ids, stock.finish_reason)
        if stock.logprobs:
            tops = zip(ours.logprobs.top_logprobs, stock.logprobs.top_logprobs, strict=True)
            for our_top, stocks_top in tops:
                assert our_top == (stocks_top and pytest.approx(stocks_top, abs=1e-3))


def assert_the_draw_is_the_librarys(server, **settings):
    """With a top_k of 20, the top 20 log-probabilities are all that the draw needs of a row."""
    body = settings | {"top_k": 20, "seed": 3}
    reports = {"logprobs": 20, "return_tokens_as_token_ids": True}
    for choice in server.complete([LOOP, PROMPT], 12, **reports, **body):
        sampler = tokendraw.Sampler(N_VOCAB, body, dialect="vllm", prompt=choice.prompt_token_ids)
        for token, top in zip(choice.token_ids, choice.logprobs.top_logprobs, strict=True):
            row = [top.get(f"token_id:{each}", -math.inf) for each in range(N_VOCAB)]
            assert sampler.sample(row) == token


def assert_a_failure_is_seen_and_the_others_go_on(server):
    stream = server.client.completions.create(
        model=server.model, prompt=PROMPT, max_tokens=12, stream=True, extra_body=SEEDED
    )
    with pytest.raises(openai.InternalServerError, match=None if IS_OLDEST else "is banned"):
        server.complete(PROMPT, ignore_eos=True, echo=True, logprobs=1, **NO_TOKEN)
    with pytest.raises(openai.APIError):
        server.complete(PROMPT, stream=True, **NO_TOKEN)
    assert [chunk.choices[0].finish_reason for chunk in stream][-1] == "length"
    assert "every token is banned" in server.log


def assert_settings_apply_or_are_refused(server):
    def tokens(**body):
        return server.complete(LOOP, 4, temperature=0, **body)[0].token_ids

    assert tokens(vllm_xargs=DRY) == tokens(**DRY) != tokens()
    assert tokens(vllm_xargs=DRY | {"kv_cache_report_mode": "incremental"}) == tokens(**DRY)
    assert tokens(vllm_xargs={"bad_words": ["three"]})[0] != tokens()[0]
    assert tokens(banned_strings=["THREE one"])[1] != tokens()[1]
    loops = json.dumps({"max_pattern_size": 1, "min_count": 2})
    assert len(tokens(logit_bias={"7": 100}, vllm_xargs={"repetition_detection": loops})) == 3
    phases = {
        "thinking_budget": 1,
        "thinking_end_tokens": [9],
        "post_thinking": '{"allowed_token_ids": [8]}',
    }
    assert tokens(vllm_xargs=phases) == [tokens()[0], 9, 8, 8]
    for body, cause in [
        ({"vllm_xargs": {"dry_multipler": 2}}, "dry_multiplier"),
        ({"dry_multipler": 2}, "dry_multiplier"),
        ({"vllm_xargs": {"xtc_protected_tokens": [60_000]}, "ignore_eos": True}, "60000"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            tokens(**body)


@pytest.fixture(scope="class")
def server(request, tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("ours"), *request.cls.ARGUMENTS, **request.cls.MORE
    ) as made:
        assert "tokendraw samples" in made.log
        yield made


class TestTheSwitch:
    ARGUMENTS = (
        *("--max-num-batched-tokens", "32", "--no-enable-prefix-caching"),
        *("--block-size", "32", "--num-gpu-blocks-override", "9", "--enable-log-requests"),
    )
    MORE = {"TOKENDRAW_VLLM": "1"}  # noqa: RUF012

    def test_greedy_text_and_logprobs_equal_stocks(self, server, stock_answers):
        assert_greedy_equals_stock(server, stock_answers)

    def test_the_draw_is_the_librarys(self, server):
        assert_the_draw_is_the_librarys(server, temperature=1.5, top_p=0.9)

    def test_the_manuals_examples(self, server):
        assert manual.run_all("vllm", ("http://localhost:8000/v1", str(server.client.base_url)))

    def test_streaming_and_several_samples(self, server):
        choices = server.complete(PROMPT, n=3, **SEEDED)
        assert len({choice.text for choice in choices}) == 3
        texts = ["", "", ""]
        for chunk in server.complete(PROMPT, n=3, stream=True, **SEEDED):
            texts[chunk.choices[0].index] += chunk.choices[0].text
        assert texts == [choice.text for choice in choices]

    def test_chunked_prefill_and_preemption_leave_the_text_alone(self, server):
        body = SEEDED | {"presence_penalty": 1, "vllm_xargs": DRY}
        (alone,) = server.complete(LONG, 16, **body)
        assert len(alone.prompt_token_ids) > 32
        before = server.metric("num_preemptions_total")
        crowded = server.complete([LONG] * 4, 16, **body)
        assert server.metric("num_preemptions_total") > before
        assert [choice.token_ids for choice in crowded] == [alone.token_ids] * 4

    def test_a_chat_with_a_schema(self, server):
        fields = {"properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
        schema = {"type": "object", "additionalProperties": False} | fields
        answer = server.client.chat.completions.create(
            model=server.model,
            messages=[{"role": "user", "content": "Answer in JSON."}],
            response_format={"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
            max_tokens=40,
            seed=1,
            extra_body={"top_a": 0.2},
        )
        assert isinstance(json.loads(answer.choices[0].message.content)["ok"], bool)

    def test_settings(self, server):
        assert_settings_apply_or_are_refused(server)

    def test_failures(self, server):
        assert_a_failure_is_seen_and_the_others_go_on(server)

    def test_a_watermark_is_found_and_its_key_is_not_logged(self, server):
        (choice,) = server.complete(PROMPT, 40, vllm_xargs={"watermark_key": "hush"}, **SEEDED)
        server.complete(PROMPT, 1, watermark_key="hush")
        with pytest.raises(openai.BadRequestError):
            server.complete(PROMPT, 1, watermark_key="hush", top_a=7)
        assert tokendraw.detect(choice.token_ids, watermark_key="hush").p_value < 1e-6
        assert "watermark_key" in server.log
        assert "hush" not in server.log


class TestSpeculation:
    ARGUMENTS = (
        "--speculative-config",
        '{"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_max": 2}',
        *("--kernel-config", '{"enable_jit_warmup": true}'),
    )
    MORE = TestTheSwitch.MORE

    def test_greedy_text_and_logprobs_equal_stocks(self, server, stock_answers):
        # The oldest release itself refuses a logit_bias under speculation.
        assert_greedy_equals_stock(server, stock_answers[:-1] if IS_OLDEST else stock_answers)

    def test_drafts_leave_a_seeded_text_alone(self, server):
        before = server.metric("spec_decode_num_accepted_tokens_total")
        assert_the_draw_is_the_librarys(server, temperature=0.7)
        assert server.metric("spec_decode_num_accepted_tokens_total") > before

    def test_failures(self, server):
        assert_a_failure_is_seen_and_the_others_go_on(server)


class TestTrainersAndVllmsWatermark:
    ARGUMENTS = (
        *("--logprobs-mode", "processed_logprobs", "--return-sampling-mask"),
        *("--watermark-config", '{"key": 11}', "--max-logprobs", "64", "--enable-scale-out"),
    )
    MORE = {"TOKENDRAW_VLLM": '{"top_a": 0.05}'}  # noqa: RUF012

    @pytest.mark.parametrize("cut", [{"top_k": 5}, {"top_p": 0.7}])
    def test_kept_sets_come_with_their_logprobs(self, server, cut):
        params = {"max_tokens": 4, "seed": 1, "logprobs": 64, "watermarking": False} | cut
        body = {"token_ids": [504, 3575, 282, 4649, 314], "sampling_params": params}
        answer = server.http.post("/inference/v1/generate", json=body)
        (choice,) = answer.raise_for_status().json()["choices"]
        assert max(map(len, choice["sampling_mask"])) > 1
        for kept, scores in zip(
            choice["sampling_mask"], choice["logprobs"]["content"], strict=True
        ):
            top = {
                int(re.sub(r"\D", "", str(each.get("token_id", each.get("token"))))): each[
                    "logprob"
                ]
                for each in scores["top_logprobs"]
            }
            assert kept == sorted(token for token in top if top[token] > -9999)
            assert sum(math.exp(top[token]) for token in kept) == pytest.approx(1, abs=1e-4)

    def test_vllms_detector_finds_its_watermark(self, server):
        (choice,) = server.complete(PROMPT, 40, **SEEDED)
        assert GumbelWatermarkDetector(11).detect(choice.token_ids).p_value < 1e-4
        assert GumbelWatermarkDetector(12).detect(choice.token_ids).p_value > 1e-2


class TestScreenedHeads:
    ARGUMENTS = (
        "--speculative-config",
        '{"method": "draft_model", "model": "distilbert/distilgpt2", "num_speculative_tokens": 2}',
    )
    MORE = TestTheSwitch.MORE | {"model": "openai-community/gpt2", "TOKENDRAW_VLLM_HEAD": "6"}

    def test_texts_are_as_before_there_were_screens(self, server):
        bodies = [
            SEEDED,
            {"temperature": 0},
            {"structured_outputs": {"regex": " [a-z ]+"}} | SEEDED,
        ]

        def texts():
            return [server.complete([PROMPT, LOOP], **body)[1].token_ids for body in bodies]

        dense = texts()
        assert "screen" not in server.log
        server.complete([PROMPT] * 8, 40, ignore_eos=True)
        assert re.search("draws with .*-bit screen", server.log)
        assert re.search("drafts with .*-bit screen", server.log)
        before = server.metric("spec_decode_num_accepted_tokens_total")
        assert texts() == dense
        assert server.metric("spec_decode_num_accepted_tokens_total") > before


class TestTwoRanks:
    """SmolLM2's attention heads do not divide by two."""

    ARGUMENTS = ("--tensor-parallel-size", "2")
    MORE = TestTheSwitch.MORE | {"model": "distilbert/distilgpt2"}

    def test_they_agree_without_a_seed(self, server):
        choices = server.complete(PROMPT, n=2, ignore_eos=True, vllm_xargs={"mirostat": 2})
        assert choices[0].token_ids != choices[1].token_ids
        server.complete(PROMPT, 1)  # by now the second rank has finished the steps before
        first, second = ((server.folder / f"rank-{rank}").read_text().split() for rank in (0, 1))
        assert len(first) >= 16
        assert first[:16] == second[:16]

    def test_failures(self, server):
        assert_a_failure_is_seen_and_the_others_go_on(server)


class TestTwoRanksWithTheProcessor(TestTwoRanks):
    """The scheduler has a process of its own here, which vLLM does not load the processor in."""

    ARGUMENTS = (*TestTwoRanks.ARGUMENTS, *PROCESSOR, "--logprobs-mode", "processed_logprobs")
    MORE = {"model": "distilbert/distilgpt2", "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}  # noqa: RUF012

    def test_settings(self, server):
        assert_settings_apply_or_are_refused(server)

    def test_processed_logprobs_are_real(self, server):
        (choice,) = server.complete(PROMPT, 3, logprobs=3, top_k=3, vllm_xargs=DRY)
        for top in choice.logprobs.top_logprobs:
            assert len(top) == 3
            assert sum(map(math.exp, top.values())) == pytest.approx(1, abs=1e-4)


OFFLINE = """
import vllm
llm = vllm.LLM(
    "distilbert/distilgpt2", dtype="float32", enforce_eager=True, max_model_len=64, max_num_seqs=4,
    gpu_memory_utilization=0.15, logprobs_mode="processed_logprobs", return_sampling_mask=True,
    kernel_config={"enable_jit_warmup": False}, worker_extension_cls="vllm_witness.Extension",
)
banned = {"allowed_token_ids": [5], "logit_bias": {5: False}}
params = [vllm.SamplingParams(max_tokens=3, extra_args=each) for each in ({"top_k": 2}, banned)]
good, bad = (answer.outputs[0] for answer in llm.generate(["Once"] * 2, params))
print("Answers:", [len(kept) for kept in good.sampling_mask.token_ids], bad.finish_reason)
"""


def test_the_offline_interface(tmp_path):
    environment = environment_for(tmp_path) | TestTheSwitch.MORE
    command = [sys.executable, "-c", OFFLINE]
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert "Answers: [2, 2, 2] error" in run.stdout, run.stdout[-3000:] + run.stderr[-3000:]


V1 = {"VLLM_USE_V2_MODEL_RUNNER": "0"}
with_v1 = pytest.mark.skipif(not IS_OLDEST, reason="this release has no V1 model runner")


@pytest.mark.parametrize(
    ("arguments", "environment", "line"),
    [
        ((), {"TOKENDRAW_VLLM": '{"top_aa": 1}'}, "tokendraw: TOKENDRAW_VLLM: unknown setting"),
        pytest.param(
            (), V1 | TestTheSwitch.MORE, "tokendraw: vLLM's V2 model runner", marks=with_v1
        ),
        pytest.param(PROCESSOR, V1, "tokendraw: vLLM's V2 model runner", marks=with_v1),
    ],
)
def test_refusals_at_start(tmp_path, arguments, environment, line):
    server = Server(tmp_path, *arguments, **environment)
    with pytest.raises(RuntimeError, match="did not start"), server:
        pass
    assert line in server.log
