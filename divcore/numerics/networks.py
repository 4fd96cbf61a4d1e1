"""Small networks as lists of tensors, and a light Adam.

These networks are so small that bookkeeping is most of a step's cost, and `torch.optim` takes longer to
import than they take to train.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from divcore.seeds import derive_seed

Network = list[Tensor]  # weight, bias, weight, bias, ...
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "leaky_relu": torch.nn.functional.leaky_relu,
}
CHECK_EVERY = 20


def generator(seed: int, name: str, device: str) -> torch.Generator:
    return torch.Generator(device).manual_seed(derive_seed(seed, name))


def tensor(values: np.ndarray, device: str | torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device)


def initialise(sizes: Sequence[int], rng: torch.Generator, copies: tuple[int, ...] = ()) -> Network:
    """Glorot-normal weights and zero biases. `copies` adds a leading axis of independent networks."""
    network = []
    for inputs, outputs in pairwise(sizes):
        weight = torch.randn(*copies, inputs, outputs, generator=rng, device=rng.device)
        network += [weight * math.sqrt(2 / (inputs + outputs)), weight.new_zeros(*copies, 1, outputs)]
    return network


def forward(network: Network, values: Tensor, activation: str) -> Tensor:
    if network[0].ndim == 3:
        affine, values = torch.baddbmm, values.expand(len(network[0]), -1, -1)
    else:
        affine = torch.addmm  # type: ignore[assignment]
    for layer in range(0, len(network), 2):
        values = affine(
            network[layer + 1], ACTIVATIONS[activation](values) if layer else values, network[layer]
        )
    return values


@torch.no_grad()
def predict(network: Network, values: Tensor, activation: str) -> Tensor:
    """`forward` for any number of rows, in bounded memory."""
    return torch.cat([forward(network, part, activation) for part in values.split(8192)], dim=-2)


def batches(rows: Tensor, size: int, rng: torch.Generator) -> Iterator[Tensor]:
    """Endless shuffled batches of the given row numbers, all of one size."""
    size = min(size, len(rows))
    while True:
        shuffled = rows[torch.randperm(len(rows), generator=rng, device=rng.device)]
        yield from shuffled[: len(rows) // size * size].view(-1, size)


def hold_out(count: int, share: float, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Training and validation rows, at random because users' files are often sorted."""
    rows = torch.randperm(count, generator=rng, device=rng.device)
    held = min(max(1, round(share * count)), 10_000)
    return rows[held:], rows[:held]


class Adam:
    """Adam on one flat buffer, of which the parameters become views.

    The optimistic form takes twice this step and undoes the last.
    """

    def __init__(
        self, parameters: Network, betas: tuple[float, float] = (0.9, 0.999), optimistic: bool = False
    ):
        self.parameters, self.betas, self.optimistic = parameters, betas, optimistic
        self.values = torch.cat([p.detach().flatten() for p in parameters])
        for parameter, view in zip(
            parameters, self.values.split([p.numel() for p in parameters]), strict=True
        ):
            parameter.data = view.view_as(parameter)
            parameter.requires_grad_()
        self.mean, self.square, self.last = (torch.zeros_like(self.values) for _ in range(3))
        self.steps = 0

    def step(self, loss: Tensor, rate: float | Tensor) -> None:
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, self.parameters)])
        self.steps += 1
        first, second = self.betas
        self.mean.lerp_(gradient, 1 - first)
        self.square.lerp_(gradient.square_(), 1 - second)
        spread = (self.square / (1 - second**self.steps)).sqrt_().add_(1e-8)
        update = (self.mean / spread).mul_(rate / (1 - first**self.steps))
        self.values.sub_(2 * update - self.last if self.optimistic else update)
        self.last = update


def minimise(
    loss: Callable[[], Tensor],
    parameters: Network,
    steps: int,
    rate: float,
    validation_loss: Callable[[], Tensor] | None = None,
) -> list[float]:
    """Run Adam with a rate that falls linearly to zero, and return every twentieth loss.

    With a validation loss, the parameters end at the values that scored best on it.
    """
    optimiser = Adam(parameters)
    history, best_score, best = [], math.inf, optimiser.values
    for step in range(steps):
        value = loss()
        optimiser.step(value, rate * min((step + 1) / CHECK_EVERY, 1 - step / steps))
        if (steps - 1 - step) % CHECK_EVERY == 0:
            history.append(value.item())
            with torch.no_grad():
                if validation_loss and (score := validation_loss().item()) < best_score:
                    best_score, best = score, optimiser.values.clone()
    optimiser.values.copy_(best)
    return history


def arrays_of(network: Network) -> dict[str, np.ndarray]:
    return {str(position): part.detach().cpu().numpy().copy() for position, part in enumerate(network)}
