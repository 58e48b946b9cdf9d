"""The settings as keywords, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypedDict

# A token id, a text, or several of those.
TokenList: TypeAlias = int | str | Iterable[int | str]
Biases: TypeAlias = Mapping[Any, float] | Iterable[Any]


class Keywords(TypedDict, total=False):
    # `llama.cpp`, `vllm`, `transformers`, `koboldcpp` or `text-generation-webui`: the default
    # order, what the penalties count, and a preset's units
    dialect: str | None
    # The order, as an array of stage names, as `"top_k;temperature"`, or as llama.cpp's letters,
    # `"kt"`
    samplers: str | Iterable[str] | None
    # Any 64-bit integer. Unset, -1 or 4294967295: each sequence picks its own
    seed: int | None
    sampler_seed: int | None
    # Bans every other token
    allowed_token_ids: TokenList | None
    # Added to the logit. `[[token, bias], ...]`, `{"token": bias}` or `[{"token": t, "bias": b}]`.
    # `false` or `-Infinity` bans. Entries for one token add up
    logit_bias: Biases | None
    # Bans the stop tokens for good, as llama.cpp does, in every dialect
    ignore_eos: bool | None
    ban_eos_token: bool | None
    # Token sequences. Bans the token that would complete one. The vllm dialect leaves the prompt
    # out
    bad_words_ids: Iterable[TokenList] | None
    # Bans a token that would repeat an n-gram of this size
    no_repeat_ngram_size: int | None
    # The window that holds those n-grams
    no_repeat_ngram_window: int | None
    # Tokens that `no_repeat_ngram_size` never bans
    no_repeat_ngram_exempt_tokens: TokenList | None
    # Bans the stop tokens while the output is shorter, unless the mask and `allowed_token_ids`
    # allow nothing else
    min_tokens: int | None
    min_new_tokens: int | None
    # The same for the whole history, where `min_tokens` is 0
    min_length: int | None
    # The stop tokens, beside the vocabulary's end tokens
    stop_token_ids: TokenList | None
    # Once this many tokens follow the latest unclosed start marker, forces the end marker a token
    # at a time. A banned token is not forced. -1 is off
    thinking_budget: int | None
    reasoning_budget_tokens: int | None
    reasoning_budget: int | None
    thinking_budget_tokens: int | None
    thinking_token_budget: int | None
    # Texts that open the thinking. With no start marker, the output starts inside it
    thinking_start_tags: str | Iterable[str] | None
    # Texts that close the thinking. The first is the one that is forced
    thinking_end_tags: str | Iterable[str] | None
    # A start marker as tokens. A text here is a tag
    thinking_start_tokens: TokenList | None
    # An end marker as tokens, which is then the one that is forced. A text here is a tag
    thinking_end_tokens: TokenList | None
    # A text, or tokens, to force before a forced end marker
    thinking_message: TokenList | None
    # Divides a repeated token's logit if that is positive, and multiplies any other
    repeat_penalty: float | None
    repetition_penalty: float | None
    rep_pen: float | None
    # Taken from a token's logit for each time that it occurs
    frequency_penalty: float | None
    freq_pen: float | None
    # Taken from the logit of each token that occurs
    presence_penalty: float | None
    presence_pen: float | None
    # The penalties' window. Unset: 64 in the llama.cpp dialect, 320 in koboldcpp, 1024 in text-
    # generation-webui, and the whole history in the others
    repeat_last_n: int | None
    penalty_last_n: int | None
    rep_pen_range: int | None
    repetition_penalty_range: int | None
    repetition_range: int | None
    penalty_range: int | None
    # Whether all three penalties count the prompt. Unset: repetition does, and the other two do
    # except in the vllm and transformers dialects
    penalize_prompt: bool | None
    # A token that is only in the older half of the window gets `1 + (repeat - 1) * slope` for a
    # `repeat` above 1. 0, and 1 or more, are off
    repeat_slope: float | None
    rep_pen_slope: float | None
    # The number of tokens before the window over which all three penalties fade to nothing
    repeat_decay: int | None
    rep_pen_decay: int | None
    repetition_decay: int | None
    # Tokens that all three penalties spare
    penalty_exempt_tokens: TokenList | None
    # What a token loses for extending the shortest repeat that DRY penalises. 0 is off
    dry_multiplier: float | None
    # The factor by which each further token of the repeat raises the loss. Below 1 is off
    dry_base: float | None
    # The shortest repeat that DRY penalises extending
    dry_allowed_length: int | None
    # DRY's window
    dry_penalty_last_n: int | None
    dry_range: int | None
    # Whether DRY's window reaches into the prompt
    dry_penalize_prompt: bool | None
    # Strings that end a repeat; in JSON also ids, and arrays of ids. Unset: newline, `:`, `"` and
    # `*` with a vocabulary, and none without
    dry_sequence_breakers: Iterable[TokenList] | None
    # More breakers, as arrays of ids
    dry_breaker_ids: Iterable[TokenList] | None
    # How breakers end a repeat: `llama.cpp` or `mlxcel`
    dry_rule: str | None
    # Keeps `l >= max l - n * sigma`, with the survivors' population standard deviation. 0 or less
    # is off
    top_n_sigma: float | None
    nsigma: float | None
    # Keeps, of the best 100, renormalised, the longest prefix whose `-p ln p` add up to at most
    # this share of their entropy
    top_h: float | None
    # Keeps the best k. 0 or less is off
    top_k: int | None
    # Tail-free: keeps the tokens before the place where the absolute second differences of the
    # sorted `p` pass this share of their sum. It cuts nothing if the sum is at most 1e-6
    tfs_z: float | None
    tfs: float | None
    # Keeps the tokens whose `-ln p` is nearest `H`, until their probability reaches it. It may
    # remove the best
    typical_p: float | None
    typ_p: float | None
    typical: float | None
    # Keeps the shortest prefix of the ranking whose probability reaches it
    top_p: float | None
    # Keeps `p >= min_p * max p`
    min_p: float | None
    # Keeps `p >= top_a * (max p)^2`
    top_a: float | None
    # Keeps `p >= epsilon`
    epsilon_cutoff: float | None
    # Keeps `p >= min(eta, sqrt(eta) * exp(-H))`
    eta_cutoff: float | None
    # Keeps `p >= sum of p^2`
    p_less: bool | None
    # The chance that XTC removes all but the last of the tokens whose `p` reaches the threshold. It
    # does not where fewer than `min_keep` would stay
    xtc_probability: float | None
    # XTC's threshold. Above 0.5 is off
    xtc_threshold: float | None
    # Tokens that XTC never removes
    xtc_protected_tokens: TokenList | None
    xtc_special_tokens: TokenList | None
    # Divides the logits. 0 or less keeps only the best token
    temperature: float | None
    temp: float | None
    # Uses `low + (high - low) * (H / ln n)^exponent` for n survivors, where `low` is `max(0,
    # temperature - range)` and `high` is `temperature + range`
    dynatemp_range: float | None
    # The exponent of dynamic temperature
    dynatemp_exponent: float | None
    temp_exponent: float | None
    # With `d = l - max l`, the logit becomes `factor * (-(3 - curve) / 2 * d^2 + (curve - 1) / 2 *
    # d^3)`
    smoothing_factor: float | None
    # The curve of smoothing. Above 3 it changes the ranking
    smoothing_curve: float | None
    # The version of mirostat. 2 keeps `-log2 p <= mu`. 1 fits Zipf's law to the best 100, and keeps
    # as many as make the surprise `mu`
    mirostat: int | None
    mirostat_mode: int | None
    # The surprise to aim for, in bits. `mu` starts at `2 * tau`
    mirostat_tau: float | None
    # Mirostat's learning rate: after a token, `mu -= eta * (-log2 p - tau)`
    mirostat_eta: float | None
    # Adaptive-p: the logit becomes `-10 * x^2 / (1 + x)`, where `x = abs(p - aim) / 0.3` and `aim`
    # is `2 * target - average`, held to [0, 1]. Negative is off, and so is 0 unless `samplers`
    # names `adaptive_p`
    adaptive_target: float | None
    # The decay of `average`, the moving average of the drawn tokens' `p`
    adaptive_decay: float | None
    # With `c` the sum of `p` over a token and those of lower id, `p` becomes `c^a - (c - p)^a`,
    # where `a = exp(skew)`
    skew: float | None
    # `[[tokens, bias], ...]`. Added to the logit of the token that would complete the sequence.
    # Biases for one token add up
    sequence_bias: Iterable[Any] | None
    # Banned as the output's first token, or as its second where `forced_bos_token_id` gives the
    # first
    begin_suppress_tokens: TokenList | None
    # Forced when the history holds exactly one token
    forced_bos_token_id: TokenList | None
    # `[[n, token], ...]`. Forces the token when the history holds n tokens. A null token forces
    # nothing
    forced_decoder_ids: Iterable[Any] | None
    # One of these is forced as the last token that a limit has room for
    forced_eos_token_id: TokenList | None
    # That limit, on the output. 0 is none. A request's `max_new_tokens` gives it
    forced_eos_new_tokens: int | None
    # That limit, on the whole history, where there is none on the output. A request's `max_length`
    # gives it
    forced_eos_length: int | None
    # Phrases that the output never holds, in any letter case or spelling in tokens
    banned_strings: str | Iterable[str] | None
    # How many tokens before a phrase a dead end may take back. A stream holds as many more
    banned_strings_margin: int | None
    # Finds loops: `max_pattern_size`, `min_pattern_size`, `min_count`, and an `action` of `end`,
    # `close_thinking` or `report`
    repetition_detection: Mapping[str, Any] | str | None
    # Keeps at least this many in each cut but `top_k` and `top_n_sigma`. It revives no banned token
    min_keep: int | None
    min_tokens_to_keep: int | None
    # An object of settings that take over whenever the thinking has ended
    post_thinking: Mapping[str, Any] | str | None
    # How many of the likeliest tokens to report. -1 is all
    n_probs: int | None
    top_logprobs: int | None
    top_logprobs_num: int | None
    # Report the final distribution instead of the raw one
    post_sampling_probs: bool | None
    # Marks the text, so that `detect` finds it with the same key. A 64-bit integer, or any text
    watermark_key: int | str | None
    # Draws this many tokens of output with the seed before the mark starts, so that answers to one
    # prompt differ
    watermark_delay: int | None
