"""What only a real GPU shows. Tests that take the `backend` fixture run on one too."""

import pytest
import torch
import transformers

import tokendraw.transformers
from batches import N_VOCAB, REQUESTS, logits_for, sample_each, samplers
from tokendraw import Batch, Sampler

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("choice", ["auto", "cpu"])
def test_sequences_move_between_the_host_and_the_gpu(choice):
    singles = samplers()
    batch = Batch(singles, backend=choice)
    for step, where in enumerate(["cuda", "cpu", "cuda", "cuda"]):
        logits = logits_for(where, step)
        tokens = batch.sample(logits)
        assert tokens.device == logits.device
        assert tokens.tolist() == sample_each(singles, logits)


def test_other_frameworks_on_the_gpu():
    class OnlyDLPack:
        def __dlpack__(self, **options):
            return logits.__dlpack__(**options)

        def __dlpack_device__(self):
            return logits.__dlpack_device__()

    logits = logits_for("cuda")
    assert Batch(samplers()).sample(OnlyDLPack()).tolist() == sample_each(samplers(), logits)


def test_a_step_is_queued_on_the_current_stream_and_does_not_wait():
    singles, logits = samplers(), logits_for("cuda")
    batch, stream = Batch(singles), torch.cuda.Stream()
    late = torch.zeros_like(logits)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        batch.draw(late)
        torch.cuda._sleep(200_000_000)
        late.copy_(logits)
        tokens = batch.sample(late)
        assert not stream.query()
        assert tokens.tolist() == sample_each(singles, logits)


def test_a_graph_replays_steps():
    singles, logits = samplers(capacity=100), logits_for("cuda")
    batch, graph = Batch(singles), torch.cuda.CUDAGraph()
    batch.draw(logits)
    with torch.cuda.graph(graph):
        tokens = batch.sample(logits)
    for step in range(4):
        logits.copy_(logits_for("cuda", step))
        graph.replay()
        assert tokens.tolist() == sample_each(singles, logits)


def test_a_graph_replays_more_steps_than_a_history_has_room_for():
    def made():
        return [Sampler(N_VOCAB, top_k=40, repeat_penalty=1.2, seed=row) for row in range(4)]

    batch, on_host, logits = Batch(made()), Batch(made()), logits_for("cuda")
    graph = torch.cuda.CUDAGraph()
    batch.draw(logits)
    with torch.cuda.graph(graph):
        tokens = batch.sample(logits)
    rows = logits.cpu()
    for _ in range(10_000):
        graph.replay()
        assert tokens.tolist() == on_host.sample(rows).tolist()


def test_a_compiled_step_runs_in_a_graph():
    singles = samplers(capacity=100)
    batch = Batch(singles)
    step = torch.compile(lambda x: batch.sample(2 * x), fullgraph=True, mode="reduce-overhead")
    for seed in range(6):
        logits = logits_for("cuda", seed)
        assert step(logits).tolist() == sample_each(singles, 2 * logits)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_last_position_of_a_wide_output_is_read_in_place(dtype):
    n_vocab, n_rows = 151_665, 64
    output = (torch.randn(n_rows, 3, 151_936, device="cuda") * 3).to(dtype)
    singles = [Sampler(n_vocab, REQUESTS[row % 4], seed=row) for row in range(n_rows)]
    batch = Batch(singles)
    for position in range(3):
        logits = output[:, position]
        assert batch.sample(logits).tolist() == sample_each(singles, logits)
    assert batch._slots.gpu == output.device


@pytest.fixture
def model():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=N_VOCAB, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=None
    )
    return transformers.GPT2LMHeadModel(config).cuda().eval()


def generate(model, prompts, **options):
    prompts = torch.tensor(prompts, device="cuda")
    mask = (prompts != 0).long()
    return model.generate(prompts, attention_mask=mask, max_new_tokens=10, **options)


def test_generate(model):
    settings = {"top_k": 20, "dry_multiplier": 0.8, "repetition_penalty": 1.2, "seed": 1}
    tokendraw.transformers.install(model, **settings)
    prompts = [[0, 0, 5, 6], [7, 8, 9, 4]]
    output = generate(model, prompts, output_logits=True, return_dict_in_generate=True)
    for row, prompt in enumerate([[5, 6], [7, 8, 9, 4]]):
        single = Sampler(N_VOCAB, settings, dialect="transformers", prompt=prompt)
        expected = [single.sample(logits[row].cpu()) for logits in output.logits]
        assert output.sequences[row, 4:].tolist() == expected


@pytest.mark.parametrize("num_beams", [1, 3])
def test_the_processor_equals_that_of_transformers(model, num_beams):
    options = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}
    processor = tokendraw.transformers.LogitsProcessor(None, **options)
    expected = generate(model, [[7, 8, 9, 4]], num_beams=num_beams, **options)
    actual = generate(model, [[7, 8, 9, 4]], num_beams=num_beams, logits_processor=[processor])
    assert torch.equal(actual, expected)
