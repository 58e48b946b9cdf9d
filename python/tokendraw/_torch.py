"""`Batch.sample` as a PyTorch operator. It is imported when torch.compile first traces a call."""

import torch

from tokendraw._slots import BY_HANDLE


def _sample(
    handle: int, logits: torch.Tensor, masks: torch.Tensor | None, slots: torch.Tensor | None
) -> torch.Tensor:
    return BY_HANDLE[handle].sample(logits, masks, slots)


def _empty_tokens(
    handle: int, logits: torch.Tensor, masks: torch.Tensor | None, slots: torch.Tensor | None
) -> torch.Tensor:
    return logits.new_empty(logits.shape[:-1] or (1,), dtype=torch.int32)


_operator = torch.library.custom_op("tokendraw::sample", _sample, mutates_args=())
_operator.register_fake(_empty_tokens)
# A step advances its sequences, so a compiler may neither drop one, nor merge or swap two.
_operator.register_effect(torch.library.EffectType.ORDERED)


def sample(handle: int, logits: torch.Tensor, masks: object, slots: object) -> torch.Tensor:
    masks, slots = (None if each is None else torch.as_tensor(each) for each in (masks, slots))
    return torch.ops.tokendraw.sample(handle, logits.detach(), masks, slots)
