"""Arranges tokendraw's stages among transformers' processors, for one run of a decoding loop.

The order is transformers' own:

    head, penalties, middle, our other stages, tail, draw

The head is guidance and biases, the middle holds the caller's processors, and the tail is a
watermark. Stages with nothing between them run in one pass, so usually there is only the draw.
"""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers

from tokendraw import _core
from tokendraw._tokenizer import Tokenizer
from tokendraw._transformers_call import Call
from tokendraw._transformers_head import current_run
from tokendraw._transformers_rewinds import RewindingRows
from tokendraw._transformers_rows import Rows
from tokendraw._transformers_seeds import seeded_generator
from tokendraw._transformers_settings import (
    LEARNING_STAGES,
    SHAPING,
    Settings,
    as_list,
    checked,
    ours,
    split_learning,
    split_penalties,
    stages,
    vocabulary_ending_at,
    vocabulary_size,
    with_end_tokens,
    without,
)
from tokendraw._transformers_steps import (
    CheckBest,
    Draft,
    Draw,
    Outcomes,
    Process,
    Stages,
    WatchingCriteria,
)
from tokendraw._transformers_stock import StockList, for_drafts, is_not_positive, relaxed


class Generation:
    """`arguments` are those of `_get_logits_processor`, and `build` is the model's own method.

    The config among them is the loop's private copy, and its `do_sample` is changed in place.
    """

    def __init__(
        self, call: Call, model: Any, build: Callable[..., Any], arguments: Mapping[str, Any]
    ) -> None:
        self.config = config = arguments["generation_config"]
        self._call = call
        self._model = model
        self._device = torch.device(arguments.get("device") or model.device)
        self._n_vocab = vocabulary_size(model)
        self._outcomes: Outcomes | None = None
        self._seed: int | None = 0
        self._run = current_run(model)
        if self._run:
            self._run.draws_alone = False

        if getattr(config, "watermark_key", None) is not None:
            raise _core.Error(
                "watermark_key: transformers prints and saves a generation config, so give the key "
                "to `install` or to `generate`"
            )
        configured = checked(
            self._n_vocab, call.tokenizer, without(ours(vars(config)), call.chosen)
        )
        settings = without(configured | call.settings, ["seed"])
        self._has_settings = call.has_settings or bool(configured)
        self._tokenizer = call.tokenizer if self._has_settings else None
        has_encoder = model.config.is_encoder_decoder
        mask_name = "decoder_attention_mask" if has_encoder else "attention_mask"
        self._start = _Start(
            call,
            self._tokenizer,
            end_tokens=as_list(config.eos_token_id),
            pad=next(iter(as_list(config.pad_token_id) + as_list(config.eos_token_id)), None),
            prompt_width=arguments.get("input_ids_seq_length"),
            attention_mask=(arguments.get("model_kwargs") or {}).get(mask_name),
        )

        self._stock_config = config
        if self._has_settings or call.sampling_is_implied:
            self._settle_sampling(settings)
            self._stock_config = relaxed(config, settings.keys() | call.off)

        self.processors = build(**{**arguments, "generation_config": self._stock_config})
        self._check_the_draw_is_ours(settings)
        if self._loop_draws() and not self._has_settings:
            return
        stock = StockList.read(
            self.processors, arguments.get("logits_processor") or (), self._stock_config
        )
        settings = stock.settings | settings
        # A greedy call may sample once its thinking has ended.
        if config.do_sample or "post_thinking" in settings:
            first_input = arguments.get("encoder_input_ids")
            self._seed = call.take_seed(configured.get("seed"), first_input, has_encoder)
        if not config.do_sample:
            settings = without(settings, SHAPING)
        self.processors = transformers.LogitsProcessorList(self._arrange(stock, settings))

    def watch(self, criteria: Any) -> Any:
        """The stopping criteria to use in place of these."""
        return criteria if self._outcomes is None else WatchingCriteria(criteria, self._outcomes)

    def for_drafter(self, has_other_tokenizer: bool) -> dict[str, Any]:
        """The config and the processors for speculation's drafts, which never change the text."""
        if self._outcomes is not None:
            self._outcomes.speculates = True
        # Only an assistant with the same tokenizer can use our stages, penalties included.
        config = for_drafts(self._stock_config, self.config.do_sample, has_other_tokenizer)
        # Prompt lookup tries its drafts on a flat row, of which a cut would keep any few tokens.
        looks_up = config.prompt_lookup_num_tokens is not None
        processors = transformers.LogitsProcessorList()
        for each in self.processors:
            if isinstance(each, Draw):
                processors.extend(each.bans)
            if not isinstance(each, Process | Draw | CheckBest):
                processors.append(each)
            elif isinstance(each, Process) and not has_other_tokenizer:
                if not (looks_up and each.cuts):
                    processors.append(each)
            elif isinstance(each, Draw) and not (has_other_tokenizer or looks_up):
                processors.append(Draft(each.stages))
        return {"generation_config": config, "logits_processor": processors}

    def _settle_sampling(self, settings: Settings) -> None:
        """Turns sampling off for a search that did not ask for it, and for a temperature of 0."""
        config = self.config
        searches = (config.num_beams or 1) > 1
        if searches and self._call.sampling_is_implied:
            config.do_sample = False
        temperature = settings.get("temperature", config.temperature)
        if "temperature" in self._call.off:
            temperature = None
        if config.do_sample and is_not_positive(temperature):
            # Other orders can remove the best token first, and a range can raise the temperature.
            if settings.keys() & {"samplers", "dialect", "dynatemp_range"} and not searches:
                settings["temperature"] = temperature
            else:
                config.do_sample = False
        unused = sorted(settings.keys() & SHAPING)
        if searches and not config.do_sample and unused and not is_not_positive(temperature):
            warnings.warn(
                f"{', '.join(unused)}: no effect on a beam search without do_sample=True",
                stacklevel=2,
            )

    def _check_the_draw_is_ours(self, settings: Settings) -> None:
        """Kept sets and a watermark come only from tokendraw's own draw."""
        draws = self.config.do_sample and not self._loop_draws()
        others = "greedy decoding, beam search or a custom decoding loop"
        if "watermark_key" in settings and not draws:
            warnings.warn(f"watermark_key: it leaves no mark in {others}", stacklevel=2)
        if self._call.kept is None:
            return
        if not draws:
            raise _core.Error(f"output_kept: there are no kept sets in {others}")
        if not self.config.return_dict_in_generate:
            raise _core.Error("output_kept: it needs return_dict_in_generate=True")
        if self._call.kept:
            raise _core.Error("output_kept: this model generates several times in one call")

    def _loop_draws(self) -> bool:
        """Whether the loop does more with the rows than to choose one token from each."""
        config = self.config
        return bool(
            (config.num_beams or 1) > 1
            or config.dola_layers is not None
            or (config.penalty_alpha and not config.do_sample)
            or config.assistant_ensemble_weight is not None
            or self._call.is_custom
            or type(self._model)._sample is not transformers.GenerationMixin._sample
        )

    def _only_draws(self) -> bool:
        """Whether the loop's only use for the logits is the token that our draw picks."""
        config = self.config
        # A greedy search reports scores that no cut has touched.
        wants_rows = config.output_logits or (config.output_scores and not config.do_sample)
        return not self._loop_draws() and not (wants_rows and config.return_dict_in_generate)

    def _arrange(self, stock: StockList, settings: Settings) -> list[Any]:
        on = stages(self._n_vocab, self._tokenizer, settings)
        self._call.served |= not on
        processors = list(stock.head)
        # A `samplers` list fixes the place of the penalties, and a phase changes all the stages.
        apart = not stock.middle_only_bans and not settings.keys() & {"samplers", "post_thinking"}
        if apart and on & {"penalties", "no_repeat_ngram"}:
            penalties, settings = split_penalties(settings, "penalties" in on)
            processors.append(Process(self._stages(penalties, seed=0), cuts=False))
        processors += stock.middle

        bans: list[Any] = []
        only_bans = stock.middle_only_bans and not (stock.head or stock.tail)
        if self._run and only_bans and self._only_draws():
            self._run.draws_alone = True
            bans, processors = processors, []
        if not self.config.do_sample:
            draws_alone = self._run is not None and self._run.draws_alone
            if not (draws_alone or self._needs_own_draw(settings, stock)):
                return [*processors, *self._process(settings), *stock.tail, *self._check_best()]
            settings = settings | {"temperature": 0}
        if self._loop_draws():
            return [*processors, *self._process(self._for_loop(settings, on)), *stock.tail]
        if stock.tail:
            if "post_thinking" in settings and on & LEARNING_STAGES:
                raise _core.Error(
                    "post_thinking: no stage can learn beside transformers' watermark"
                )
            settings, others = split_learning(settings)
            processors += [*self._process(others), *stock.tail]
        self._outcomes = Outcomes(self._call.kept)
        self.config.do_sample = False
        keeps_scores = bool(self.config.output_scores and self.config.return_dict_in_generate)
        last = Stages(functools.partial(self._start.rows, settings, self._seed, draws=True))
        if self._call.rewinder and not stock.tail:
            self._call.rewinder.outcomes = self._outcomes
        return [
            *processors,
            Draw(last, self._outcomes, keeps_scores, not self._has_settings, self._run, bans),
        ]

    def _needs_own_draw(self, settings: Settings, stock: StockList) -> bool:
        """Whether a greedy call has to draw here, to rewind or to sample in its second phase."""
        if self._loop_draws() or stock.tail:
            return False
        reports_scores = self.config.output_scores and self.config.return_dict_in_generate
        return "post_thinking" in settings or bool(self._call.rewinder and not reports_scores)

    def _process(self, settings: Settings) -> list[Process]:
        if not stages(self._n_vocab, self._tokenizer, settings):
            return []
        # Only XTC needs noise here. Without it, PyTorch's generator is left as it is.
        seed = self._seed if "xtc_probability" in settings else 0
        return [Process(self._stages(settings, seed), cuts=bool(settings.keys() & SHAPING))]

    def _check_best(self) -> list[CheckBest]:
        """transformers takes token 0 from an empty row. That must not hide a conflict of ours."""
        if not self._has_settings or self._loop_draws():
            return []
        self._outcomes = Outcomes()
        return [CheckBest(self._outcomes)]

    def _for_loop(self, settings: Settings, on: set[str]) -> Settings:
        """Prepares for a loop that draws with PyTorch's generator, such as beam sampling's."""
        if learning := on & LEARNING_STAGES:
            raise _core.Error(
                f"{min(learning)}: it learns from its own draw, and beam search and custom "
                "decoding loops draw for themselves"
            )
        if self._seed is not None:
            self._call.cleanup.enter_context(seeded_generator(self._device, self._seed))
        if (self.config.num_beams or 1) == 1:
            return settings
        # As in transformers, a beam keeps a token that does not end it.
        least = max(len(self._start.end_tokens), 1) + 1
        widened = {"min_keep": max(int(settings.get("min_keep", 0)), least)}
        if int(settings.get("top_k", 0)) > 0:
            widened["top_k"] = max(int(settings["top_k"]), least)
        return settings | widened

    def _stages(self, settings: Settings, seed: int | None) -> Stages:
        return Stages(functools.partial(self._start.rows, settings, seed))


@dataclasses.dataclass
class _Start:
    """What a generation's rows start from.

    The processors refer to this and not to the `Generation` that lists them. That would be a
    cycle, which would keep the call's tensors alive until the garbage collector ran.
    """

    call: Call
    tokenizer: Tokenizer | None
    end_tokens: list[int]
    pad: int | None  # the token of a row that has finished
    prompt_width: int | None
    attention_mask: torch.Tensor | None

    def rows(
        self,
        settings: Settings,
        seed: int | None,
        input_ids: torch.Tensor,
        n_vocab: int,
        draws: bool = False,
    ) -> Rows:
        """`draws` says that these stages end in the draw whose token the loop takes."""
        self.call.served = True
        prompts = input_ids[:, : self.prompt_width]
        request = with_end_tokens(settings, [end for end in self.end_tokens if 0 <= end < n_vocab])
        vocabulary = vocabulary_ending_at(self.tokenizer, self.end_tokens)
        arguments = (prompts, self._counted(prompts), n_vocab, request, vocabulary, seed)
        if draws and (rewinder := self.call.rewinder) and rewinder.is_on:
            rewinder.rows = RewindingRows(*arguments, pad=self.pad)
            return rewinder.rows
        return Rows(*arguments)

    def _counted(self, prompts: torch.Tensor) -> torch.Tensor:
        """Marks the tokens that are not padding. The mask may also cover a cache before them."""
        mask, width = self.attention_mask, prompts.shape[1]
        if mask is None or mask.ndim != 2 or len(mask) != len(prompts) or mask.shape[1] < width:
            return torch.ones_like(prompts, dtype=torch.bool)
        return mask[:, mask.shape[1] - width :] != 0
