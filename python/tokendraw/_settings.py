"""Settings as Python values. The extension parses and checks them."""

import json
from collections.abc import Mapping, Set
from typing import Any, TypeAlias

from tokendraw import _core

# A request: a mapping of settings, or its JSON.
Request: TypeAlias = Mapping[str, Any] | str


def merged(*layers: Request | None) -> dict[str, Any]:
    """A later layer replaces a setting, by whichever alias either one names it."""
    result: dict[str, Any] = {}
    for layer in layers:
        given = {key: value for key, value in _fields(layer).items() if value is not None}
        replaced = {canonical(key) for key in given}
        result = {key: value for key, value in result.items() if canonical(key) not in replaced}
        result |= given
    return result


def canonical(name: str) -> str:
    """The manual's name for a field under any alias or spelling, or else the name itself."""
    return _core.canonical_name(name) or name


def as_json(request: Request | None) -> str:
    if isinstance(request, str):
        return request
    return json.dumps({key: _plain(key, value) for key, value in _fields(request).items()})


def _fields(request: Request | None) -> Mapping[str, Any]:
    try:
        fields = json.loads(request.lstrip("\ufeff")) if isinstance(request, str) else request
    except json.JSONDecodeError as error:
        raise _core.Error(f"request: not JSON: {error}") from None
    if fields is not None and not isinstance(fields, Mapping):
        raise TypeError(f"request: {type(fields).__name__} is not a mapping of settings")
    return fields or {}


def _plain(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return {_plain(name, key): _plain(name, item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set):
        return [_plain(name, item) for item in value]
    raise TypeError(f"{name}: {type(value).__name__} cannot be part of a setting")
