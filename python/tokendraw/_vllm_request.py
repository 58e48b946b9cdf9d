"""What a vLLM request asks of tokendraw."""

from typing import Any

from tokendraw import _core, _schema
from tokendraw._settings import canonical, merged

# Of `extra_args`, which vLLM itself fills.
_TRANSFERS = ("kv_transfer_params", "ec_transfer_params")
# With these vLLM would replace the token that tokendraw drew.
_OVERRIDES = {
    "thinking_token_budget": "give tokendraw thinking_budget instead",
    "trace_decode_token_ids": "it replaces the draw",
}


def request_of(params: Any) -> dict[str, Any] | None:
    """The whole request for some SamplingParams, or None where they name none of our settings."""
    extra = params.extra_args or {}
    flat = {name: value for name, value in extra.items() if name not in (*_TRANSFERS, "tokendraw")}
    ours = {name: value for name, value in flat.items() if name in _schema.SETTING_NAMES}
    if "tokendraw" in extra:
        try:
            given = merged(ours, extra["tokendraw"])
        except TypeError as error:
            raise _core.Error(str(error)) from None
    elif ours:
        given = flat  # so that a misspelt name is refused
    else:
        return None

    if "seed" in map(canonical, given):
        raise _core.Error("seed: give it to vLLM, which varies it among a request's n samples")
    for name, advice in _OVERRIDES.items():
        if getattr(params, name, None) is not None:
            raise _core.Error(f"{name} cannot be combined with tokendraw's settings; {advice}")
    host = {name: getattr(params, name) for name in ("temperature", "top_k", "top_p", "min_p")}
    host |= {"dialect": "vllm", "stop_token_ids": sorted(params.all_stop_token_ids)}
    return merged(host, given)
