"""Keeps a model's output layer from running in `generate`, and puts a Head in its place.

The layer hands on a stub and keeps its input. Once the model returns, its logits are replaced.
Where tokendraw's draw is their only reader, each row of them carries the hidden state in its first
elements. Any other reader gets all the head's logits.
"""

import contextlib
import contextvars
import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from tokendraw import _core
from tokendraw._arrays import Array, export
from tokendraw._batch import Batch
from tokendraw._head import Head
from tokendraw._sampler import Sampler
from tokendraw._tokenizer import Tokenizer

_OPTIONS = ("risk", "draft", "cache", "progress")
# For more rows than this, the product is bound by arithmetic, and PyTorch's own is quicker.
_MOST_ROWS = 2 * _core.ROWS_AT_ONCE
_CALIBRATION_TOKENS = 2048
_CALIBRATION_PIECE = 256


@dataclasses.dataclass
class Run:
    """One call of `generate` on a model that has a head."""

    owner: "ModelHead"
    # Set once the call's processors are known, if the draw is all that they are.
    draws_alone: bool = False
    # The layer's input, until the model returns.
    hidden: torch.Tensor | None = None
    carries_states: bool = False
    # While it calibrates: the layer's inputs so far.
    seen: list[torch.Tensor] | None = None

    def rows(self, scores: torch.Tensor) -> Array:
        """What to draw from, for rows of the model's latest logits."""
        head = self.owner.head
        return head(scores[:, : head.width]) if head and self.carries_states else scores


_run: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)


def current_run(model: Any) -> Run | None:
    run = _run.get()
    return run if run and run.owner.model is model else None


class ModelHead:
    """The hooks on a model. A copy of the model makes its own Head when it needs one."""

    def __init__(self, model: Any, tokenizer: Tokenizer | None, options: Mapping[str, Any]) -> None:
        if unknown := sorted(options.keys() - _OPTIONS):
            raise _core.Error(f"head: {unknown[0]!r} is not one of {', '.join(_OPTIONS)}")
        self.model = model
        self.head: Head | None = None
        self._layer = model.get_output_embeddings()
        if (kind := type(self._layer)) is not torch.nn.Linear:
            raise _core.Error(f"head: the output layer is a {kind.__name__}, not a plain Linear")
        if self._layer.in_features > self._layer.out_features:
            raise _core.Error("head: the output layer is wider than its vocabulary")
        self._tokenizer = tokenizer
        self._options: dict[str, Any] = {"cache": True, "progress": True, **options}
        self._made_from: tuple[object, ...] = ()

    def attach(self) -> None:
        self._previous = vars(self._layer).get("forward")
        self._layer.forward = self._skip_layer
        self._hook = self.model.register_forward_hook(self._replace_logits)
        try:
            # Others need inputs of their own kind, and make their head at their first step.
            if self._reads_text():
                with self.running(), torch.no_grad():
                    self.model(
                        input_ids=torch.zeros(1, 1, dtype=torch.long, device=self.model.device)
                    )
        except BaseException:
            self.detach()
            raise

    def detach(self) -> None:
        self._hook.remove()
        if vars(self._layer).get("forward") == self._skip_layer:
            del self._layer.forward
            if self._previous is not None:
                self._layer.forward = self._previous

    @contextlib.contextmanager
    def running(self, run: Run | None = None) -> Iterator[None]:
        token = _run.set(run or Run(self))
        try:
            yield
        finally:
            _run.reset(token)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"head": None}

    def _reads_text(self) -> bool:
        return (
            self.model.main_input_name == "input_ids" and not self.model.config.is_encoder_decoder
        )

    def _is_current(self) -> bool:
        return bool(self.head and not self.head.is_stale and self._made_from == self._storage())

    def _storage(self) -> tuple[object, ...]:
        return tuple((each.data_ptr(), each.dtype) for each in self._layer.parameters())

    def _skip_layer(self, hidden: torch.Tensor) -> torch.Tensor:
        run = None if torch.compiler.is_compiling() else current_run(self.model)
        stub = hidden.new_zeros((*hidden.shape[:-1], 1))
        if run and run.seen is not None:
            # A text's first state is unlike all the others.
            run.seen.append(hidden[0, 1:].float().cpu())
            return stub
        if run is None or torch.is_grad_enabled() or stub.numel() > _MOST_ROWS:
            forward = self._previous or torch.nn.Linear.forward.__get__(self._layer)
            logits: torch.Tensor = forward(hidden)
            return logits
        run.hidden = hidden
        if self._is_current():
            return stub
        probe = _probe(self._layer.out_features).to(hidden.device)
        return probe.expand(*hidden.shape[:-1], -1).clone()

    def _replace_logits(self, model: Any, args: Any, output: Any) -> Any:
        run = None if torch.compiler.is_compiling() else current_run(model)
        if run is None:
            return None
        hidden, run.hidden, run.carries_states = run.hidden, None, False
        if hidden is None:
            return None
        if not (self.head and self._is_current()):
            self.head = self._make_head(output.logits)
        self.head._core.set_threads(torch.get_num_threads())
        run.carries_states = run.draws_alone
        output.logits = (
            _carrying(self.head, hidden) if run.draws_alone else _computed(self.head, hidden)
        )
        return output

    def _make_head(self, probed: torch.Tensor) -> Head:
        scale, soft_cap = _finish_of(probed, self._layer.out_features)
        # Weights that have changed once are being trained, and would fill the cache.
        options: dict[str, Any] = self._options | (
            {"cache": False} if self.head and self.head.is_stale else {}
        )
        calibration = self._calibrate if self._tokenizer and self._reads_text() else None
        layer = self._layer
        head = Head(
            layer.weight, layer.bias, calibration, scale=scale, soft_cap=soft_cap, **options
        )
        self._made_from = self._storage()
        return head

    def _calibrate(self) -> torch.Tensor:
        tokenizer: Any = self._tokenizer
        ids = tokenizer.encode(_core.CALIBRATION_TEXT, verbose=False)[:_CALIBRATION_TOKENS]
        longest = getattr(self.model.config, "max_position_embeddings", None) or _CALIBRATION_PIECE
        seen: list[torch.Tensor] = []
        with self.running(Run(self, seen=seen)):
            for piece in torch.tensor(ids).split(min(longest, _CALIBRATION_PIECE)):
                self.model(input_ids=piece[None].to(self.model.device), use_cache=False)
        return torch.cat(seen)


def _probe(n_vocab: int) -> torch.Tensor:
    """What the layer gives once, to see what the model then does to its logits."""
    probe = torch.linspace(-40, 40, n_vocab)
    probe[:3] = torch.tensor([2.0**-12, 2.0**30, 2.0**31])
    return probe


def _finish_of(probed: torch.Tensor, n_vocab: int) -> tuple[float, float | None]:
    """The scale and the soft cap that turn the probe into these logits."""
    probe, row = _probe(n_vocab), probed.reshape(-1, probed.shape[-1])[0].float().cpu()
    if len(row) == n_vocab:
        scale = float(row[0] / probe[0])
        soft_cap = float(row[1]) if row[1] == row[2] else None
        expected = (
            probe * scale if soft_cap is None else soft_cap * (probe * scale / soft_cap).tanh()
        )
        if scale > 0 and torch.allclose(row, expected, rtol=1e-5, atol=1e-6):
            return 1 if math.isclose(scale, 1, rel_tol=1e-6) else scale, soft_cap
    raise _core.Error("head: the model does more to its logits than to scale and cap them")


def _carrying(head: Head, hidden: torch.Tensor) -> torch.Tensor:
    states = hidden.reshape(-1, head.width).float().contiguous()
    # Speculation draws from the positions of one sequence in separate calls.
    if hidden.shape[-2] > 1 and len(states) <= _core.ROWS_AT_ONCE and states.is_cpu:
        head._core.expect(export(states))
    rows = states.new_zeros((*hidden.shape[:-1], head.n_vocab))
    rows[..., : head.width] = hidden
    return rows


def _computed(head: Head, hidden: torch.Tensor) -> torch.Tensor:
    rows = head(hidden.reshape(-1, head.width))
    if head.is_draft:
        # With no stage, the processed row is the drafter's own: exact only for its best tokens.
        batch = Batch([Sampler(head.n_vocab, seed=0)] * len(rows))
        logits: torch.Tensor = batch.draw(rows, processed=True).processed
    else:
        logits = head.logits(rows.hidden)
    return logits.reshape(*hidden.shape[:-1], -1)
