"""The metrics and diagnostics that depend on ranks sort their rows here."""

import torch
from torch import Tensor


def tied_order(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Argsort the last dimension, and also return where each position's ties start and end."""
    # On a CPU numpy sorts several times faster than torch.
    order = torch.from_numpy(x.numpy().argsort()) if x.is_cpu else x.argsort()
    places = torch.arange(1, x.shape[-1], device=x.device)
    rises = x.gather(-1, order).diff() != 0
    start = torch.nn.functional.pad(places * rises, (1, 0)).cummax(-1).values
    after = torch.nn.functional.pad(places * rises.flip(-1), (1, 0)).cummax(-1).values
    return order, start, x.shape[-1] - after.flip(-1)
