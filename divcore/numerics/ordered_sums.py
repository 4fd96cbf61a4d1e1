"""Sums that repeat to the byte. They run on the host, since a GPU adds in an order that varies."""

from torch import Tensor


def running_total(values: Tensor) -> Tensor:
    return values.cpu().cumsum(0).to(values.device)


def totals_by(codes: Tensor, values: Tensor, count: int | None = None) -> Tensor:
    """The last axis of `values` summed within each of the codes 0 to `count` - 1."""
    totals = values.new_zeros(*values.shape[:-1], count or int(codes.max()) + 1, device="cpu")
    return totals.index_add_(-1, codes.cpu(), values.cpu()).to(values.device)
