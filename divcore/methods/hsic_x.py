"""HSIC-X (Saengkyongam, Henckel, Pfister and Peters, ICML 2022)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from divcore.methods.families.mean_network import MeanNetwork
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive

if TYPE_CHECKING:
    import torch

ACCEPTED_P_VALUE = 0.05


class HSICX(MeanNetwork):
    """Finds f whose residual Y - f(X, W) is independent of (Z, W), which assumes additive noise.

    The first attempt starts from least squares and later ones at random, until the residuals pass a test
    of independence; failing that, the attempt with the largest p-value is kept.
    """

    name = "hsic_x"
    activation = "sigmoid"

    @dataclass(frozen=True)
    class Settings:
        linear: bool = False
        width: int = 64
        steps: int = 800
        batch: int = 256
        lr: float = 0.02
        attempts: int = 4

        def __post_init__(self) -> None:
            require_positive(self, "width", "steps", "batch", "lr", "attempts")

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        from divcore.numerics import kernels, networks

        rng = networks.generator(self.seed, self.name, self.device)
        instruments = kernels.kernel_features(np.hstack([design.z, design.w]))
        data = [
            networks.tensor(a, self.device) for a in (np.hstack([design.x, design.w]), design.y, instruments)
        ]
        inputs, y, _ = data
        attempts = []
        for attempt in range(self.settings.attempts):
            network, history = self._attempt(data, rng, pretrain=attempt == 0 and not self.settings.linear)
            residuals = (y - networks.predict(network, inputs, self.activation)).cpu().numpy().astype(float)
            layers = networks.arrays_of(network)
            # The loss is blind to the level of f.
            layers[str(len(network) - 1)] += residuals.mean()
            statistic, p_value = kernels.independence_test(kernels.kernel_features(residuals), instruments)
            # The statistic breaks ties between p-values that underflow to zero.
            attempts.append(((p_value, -statistic), layers, history))
            if p_value >= ACCEPTED_P_VALUE:
                break
        _, layers, self.history = max(attempts, key=lambda attempt: attempt[0])
        return layers

    def _attempt(
        self, data: list[torch.Tensor], rng: torch.Generator, pretrain: bool
    ) -> tuple[list[torch.Tensor], list[float]]:
        import torch

        from divcore.numerics import kernels, networks

        inputs, y, instruments = data
        settings = self.settings
        network = networks.initialise(
            [inputs.shape[1], *([] if settings.linear else [settings.width]), 1], rng
        )
        if settings.linear:
            # Small slopes, like the original's on raw columns. Large ones can settle on a mirror solution.
            network[0].mul_(0.2)
        else:
            # Sigmoids that start steep and spread over the data's range need far fewer steps.
            network[0].normal_(std=2 / inputs.shape[1] ** 0.5, generator=rng)
            network[1].normal_(std=2, generator=rng)
        batches = networks.batches(torch.arange(len(y), device=self.device), settings.batch, rng)

        def residuals(rows: torch.Tensor) -> torch.Tensor:
            return y[rows] - networks.forward(network, inputs[rows], self.activation)

        if pretrain:
            networks.minimise(
                lambda: residuals(next(batches)).square().mean(), network, settings.steps, settings.lr
            )
        step, bandwidth = 0, 1.0

        def dependence() -> torch.Tensor:
            nonlocal step, bandwidth
            rows = next(batches)
            errors = residuals(rows)
            if step % networks.CHECK_EVERY == 0:
                bandwidth = kernels.median_bandwidth(errors.detach().cpu().numpy())
            step += 1
            return kernels.hsic(errors / bandwidth, instruments[rows]) / (len(rows) - 1) ** 2

        rate = settings.lr if settings.linear else settings.lr / 4
        return network, networks.minimise(dependence, network, settings.steps, rate)
