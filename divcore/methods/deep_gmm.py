"""DeepGMM (Bennett, Kallus and Schnabel, NeurIPS 2019)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from divcore.methods.families.mean_network import MeanNetwork
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive

if TYPE_CHECKING:
    import torch

RATE_FACTORS = (1.0, 0.4, 0.2)
RESTARTS = 4
CRITIC_SPEED = 5
SNAPSHOTS = 40


class DeepGMM(MeanNetwork):
    """Solves E[Y - g(X, W) | Z, W] = 0 as a game between g and a critic, by optimistic Adam.

    Three learning rates train side by side. The late snapshot of g that best withstands all the critics on
    held-out rows is kept. Bends that the instrument cannot see are left to chance, so the answer is the mean
    over a few such restarts.
    """

    name = "deep_gmm"
    activation = "leaky_relu"

    @dataclass(frozen=True)
    class Settings:
        steps: int = 2000
        batch: int = 256
        lr: float = 0.003

        def __post_init__(self) -> None:
            require_positive(self, "steps", "batch", "lr")

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        import torch

        from divcore.numerics import networks

        steps, copies = self.settings.steps, (RESTARTS * len(RATE_FACTORS),)
        rng = networks.generator(self.seed, self.name, self.device)
        x, z = (networks.tensor(np.hstack([role, design.w]), self.device) for role in (design.x, design.z))
        y = networks.tensor(design.y, self.device)
        g = networks.initialise([x.shape[1], 20, 3, 1], rng, copies)
        critic = networks.initialise([z.shape[1], 20, 1], rng, copies)
        factors = (
            networks.tensor(np.tile(RATE_FACTORS, RESTARTS), self.device).view(-1, 1, 1) * self.settings.lr
        )
        speeds = [1] * len(g) + [CRITIC_SPEED] * len(critic)
        rates = torch.cat(
            [(s * factors).expand_as(p).flatten() for s, p in zip(speeds, g + critic, strict=True)]
        )
        optimiser = networks.Adam(g + critic, betas=(0.5, 0.9), optimistic=True)

        def play(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            residual = networks.forward(g, x[rows], self.activation) - y[rows]
            return residual, networks.forward(critic, z[rows], self.activation)

        training, held = networks.hold_out(len(y), 0.1, rng)
        batches = networks.batches(training, self.settings.batch, rng)
        snapshots, residuals, critics = [], [], []
        for step in range(steps):
            residual, test = play(next(batches))
            # Each player sees the other's output as a constant, so one backward pass serves both.
            attack = test * residual.detach()
            loss = (test.detach() * residual - attack + attack.square() / 4).mean()
            optimiser.step(loss, rates * min(1, 2 * (1 - step / steps)))
            if (steps - 1 - step) % max(1, steps // SNAPSHOTS) == 0:
                with torch.no_grad():
                    residual, test = play(held)
                snapshots += [[part[copy].detach().clone() for part in g] for copy in range(*copies)]
                residuals.append(residual[..., 0])
                critics.append(test[..., 0])
        violations = _violations(torch.cat(residuals), torch.cat(critics))
        by_rate = violations.view(-1, RESTARTS, len(RATE_FACTORS))
        self.history = by_rate.flatten(1).amin(dim=1).tolist()
        # Among earlier, noisier snapshots, the choice would fit the validation rows' own error.
        by_rate[: len(by_rate) * 9 // 10] = torch.inf
        numbers = torch.arange(len(snapshots)).view_as(by_rate).transpose(0, 1).flatten(1)
        best = [snapshots[own[int(violations[own].argmin())]] for own in numbers]
        return networks.arrays_of(_average(best))


def _average(members: list[list[torch.Tensor]]) -> list[torch.Tensor]:
    """One wide network whose output is the mean of the members' outputs."""
    import torch

    first, first_bias, middle, middle_bias, last, last_bias = zip(*members, strict=True)
    hidden = [
        torch.cat(first, 1),
        torch.cat(first_bias, 1),
        torch.block_diag(*middle),
        torch.cat(middle_bias, 1),
    ]
    return [*hidden, torch.cat(last) / len(members), torch.stack(last_bias).mean(0)]


def _violations(residuals: torch.Tensor, critics: torch.Tensor) -> torch.Tensor:
    """For each row of residuals, the payoff of the best critic in the pool: minus the paper's score."""
    penalties = (critics * residuals.mean(dim=0)).square().mean(dim=1) / 4
    return (residuals @ critics.T / residuals.shape[1] - penalties).amax(dim=1)
