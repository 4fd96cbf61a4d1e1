"""DeepIV (Hartford, Lewis, Leyton-Brown and Taddy, ICML 2017)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from divcore.data.shape import Shape
from divcore.methods.families.mean_network import MeanNetwork
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive

if TYPE_CHECKING:
    import torch

SCALE_FLOOR = 0.02  # tied treatment values would otherwise drive the likelihood to infinity
VALIDATION_DRAWS = 8000  # over all held-out rows, so that few rows do not make the criterion noisy


class DeepIV(MeanNetwork):
    """Fits a normal mixture for X given (Z, W), then h with E[h(X, W) | Z, W] close to Y.

    Both stages keep the weights that score best on a fifth of the rows, held out.
    """

    name = "deep_iv"
    activation = "relu"

    @dataclass(frozen=True)
    class Settings:
        widths: tuple[int, ...] = (64, 32)
        components: int = 10
        steps: int = 600
        batch: int = 256
        lr: float = 0.005

        def __post_init__(self) -> None:
            require_positive(self, "widths", "components", "steps", "batch", "lr")

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if set(shape.treatments) - {"continuous", "count"}:
            return "its first stage is a density, which needs continuous treatments"
        return super().refusal(shape, settings)

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        import torch

        from divcore.numerics import networks

        settings, width = self.settings, design.x.shape[1]
        rng = networks.generator(self.seed, self.name, self.device)
        y, x, w = (networks.tensor(role, self.device) for role in (design.y, design.x, design.w))
        z = networks.tensor(np.hstack([design.z, design.w]), self.device)
        training, held = networks.hold_out(len(y), 0.2, rng)
        batches = networks.batches(training, settings.batch, rng)
        first = networks.initialise([z.shape[1], *settings.widths, settings.components * (width + 2)], rng)
        first[-1].normal_(std=0.5, generator=rng)  # so that the components start apart
        response = networks.initialise([width + w.shape[1], *settings.widths, 1], rng)

        def mixture(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
            heads = networks.forward(first, z[rows], self.activation).view(len(rows), width + 2, -1)
            return heads[:, 0].log_softmax(dim=1), heads[:, 2:], heads[:, 1].exp() + SCALE_FLOOR

        def surprise(rows: torch.Tensor) -> torch.Tensor:
            log_weights, means, scales = mixture(rows)
            distances = (x[rows, :, None] - means).square().sum(dim=1) / (2 * scales.square())
            return -(log_weights - width * scales.log() - distances).logsumexp(dim=1).mean()

        @torch.no_grad()
        def generated(rows: torch.Tensor, draws: int) -> torch.Tensor:
            """(rows, 2 * draws, width): treatments from the mixture, beside the rows' covariates."""
            log_weights, means, scales = mixture(rows)
            chosen = torch.multinomial(log_weights.exp().nan_to_num(1), 2 * draws, True, generator=rng)
            noise = torch.randn(len(rows), 2 * draws, width, generator=rng, device=self.device)
            row = torch.arange(len(rows), device=self.device)[:, None]
            treatments = means[row, :, chosen] + scales[row, chosen, None] * noise
            return torch.cat([treatments, w[rows, None].expand(-1, 2 * draws, -1)], dim=2)

        def squared_error(rows: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
            """Two independent sets of draws make the product, and its gradient, unbiased."""
            fitted = networks.forward(response, inputs.flatten(end_dim=1), self.activation)
            return (
                (errors := y[rows] - fitted.view(len(rows), 2, -1).mean(dim=2))[:, 0] * errors[:, 1]
            ).mean()

        def training_error() -> torch.Tensor:
            rows = next(batches)
            return squared_error(rows, generated(rows, 1))

        networks.minimise(
            lambda: surprise(next(batches)), first, settings.steps, settings.lr, lambda: surprise(held)
        )
        fixed = generated(held, max(1, VALIDATION_DRAWS // len(held)))
        self.history = networks.minimise(
            training_error, response, settings.steps, settings.lr, lambda: squared_error(held, fixed)
        )
        return networks.arrays_of(response)
