"""Makes llama-cpp-python's completions draw with tokendraw."""

import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from tokendraw import _core
from tokendraw._sampler import Sampler
from tokendraw._settings import Request, canonical, merged
from tokendraw._vocabulary import Vocabulary

__all__ = ["install", "uninstall", "vocabulary_of"]

# Every completion call has a value for these, if only its default.
_PENALTIES = ("repeat_penalty", "frequency_penalty", "presence_penalty")
_TRUNCATION = ("top_k", "top_p", "min_p", "typical_p", "tfs_z")
_MIROSTAT = ("mirostat_mode", "mirostat_tau", "mirostat_eta")
_OF_THE_CALL = frozenset(map(canonical, (*_PENALTIES, *_TRUNCATION, *_MIROSTAT, "temp", "seed")))

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def install(llm: llama_cpp.Llama, request: Request | None = None, **settings: Any) -> None:
    """From now on `llm` draws with tokendraw. The settings are those that its calls lack."""
    installed = merged(request, settings)
    if clashes := [name for name in installed if canonical(name) in _OF_THE_CALL]:
        raise _core.Error(f"{', '.join(clashes)}: give this to the completion call, which sets it")
    previous = vars(llm).get("_init_sampler")
    vocabulary = previous.args[1] if previous else vocabulary_of(llm)
    Sampler(llm.n_vocab(), installed, vocabulary=vocabulary)
    llm._init_sampler = functools.partial(_Completion, llm, vocabulary, installed)


def uninstall(llm: llama_cpp.Llama) -> None:
    """Gives the model its own sampling back."""
    vars(llm).pop("_init_sampler", None)
    llm._sampler = None


def vocabulary_of(llm: llama_cpp.Llama) -> Vocabulary:
    model = llm._model
    tokens = range(llm.n_vocab())
    piece = ctypes.create_string_buffer(1 << 12)

    def text(token: int) -> bytes:
        size = llama_cpp.llama_token_to_piece(model.vocab, token, piece, len(piece), 0, True)
        return ctypes.string_at(piece, max(size, 0))

    return Vocabulary(
        map(text, tokens),
        lambda text: model.tokenize(text.encode(), add_bos=False, special=True),
        [token for token in tokens if llama_cpp.llama_vocab_is_eog(model.vocab, token)],
    )


def _request_of(llm: llama_cpp.Llama, call: Mapping[str, Any]) -> dict[str, Any]:
    """The stages that llama-cpp-python itself would run for this call."""
    names: tuple[str, ...] = _PENALTIES
    if call["temp"] == 0:
        names += ("temp",)
    elif call["temp"] > 0:
        names += _MIROSTAT if call["mirostat_mode"] else ("temp", *_TRUNCATION)
    return {name: call[name] for name in names} | {
        "do_sample": call["temp"] != 0,
        "seed": llm._seed,
        "repeat_last_n": llm.last_n_tokens_size,
        "penalize_prompt": False,
    }


class _Completion:
    """Stands in for the sampler chain of one completion."""

    def __init__(
        self,
        llm: llama_cpp.Llama,
        vocabulary: Vocabulary,
        installed: Mapping[str, Any],
        *,
        logits_processor: Any = None,
        grammar: Any = None,
        **call: Any,
    ) -> None:
        self._llm = llm
        self._processors = logits_processor or ()
        self._grammar = None if grammar is None else _Grammar(llm, grammar)
        request = merged(_request_of(llm, call), installed)
        self._sampler = Sampler(llm.n_vocab(), request, vocabulary=vocabulary)
        self._started = False

    def sample(self, context: Any, index: int = -1) -> int:
        """`index` counts back from the last token that was evaluated, which may be a draft."""
        history = self._llm.input_ids[: self._llm.n_tokens + index + 1]
        if self._started:
            self._sampler.follow(history)
        else:
            self._sampler.accept_prompt(history)
            self._started = True

        logits = np.ctypeslib.as_array(context.get_logits_ith(index), (self._sampler.n_vocab,))
        for processor in self._processors:
            logits = np.array(processor(history, logits.copy()), dtype=np.float32)
        if self._grammar is None:
            return self._sampler.sample(logits)
        token = self._sampler.sample(self._grammar.apply(logits))
        self._grammar.accept(token)
        return token


class _Grammar:
    """llama.cpp's own grammar, as a filter of logits."""

    def __init__(self, llm: llama_cpp.Llama, grammar: Any) -> None:
        self._chain = llama_cpp._internals.LlamaSampler()
        self._chain.add_grammar(llm._model, grammar)
        self._candidates = np.zeros(llm.n_vocab(), _CANDIDATE)
        self._candidates["id"] = np.arange(llm.n_vocab())

    def apply(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        self._candidates["logit"] = logits
        array = llama_cpp.llama_token_data_array(
            data=self._candidates.ctypes.data_as(llama_cpp.llama_token_data_p),
            size=len(logits),
            selected=-1,
            sorted=False,
        )
        llama_cpp.llama_sampler_apply(self._chain.sampler, ctypes.byref(array))
        return np.ascontiguousarray(self._candidates["logit"], dtype=np.float32)

    def accept(self, token: int) -> None:
        self._chain.accept(token)
