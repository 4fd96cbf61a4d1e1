"""Engression (Shen and Meinshausen, arXiv:2307.00835)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from divcore.methods.families.baseline import Baseline
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive


class Engression(Baseline):
    """Learns the observational law of Y given (X, W) by the energy score, with the R package's network.

    It ignores the instrument, so it shows what confounding costs a distributional method.
    """

    name = "engression"
    distributional = True
    seeded = True
    uses_instrument = False
    uses_torch = True
    query_draws = 2000

    @dataclass(frozen=True)
    class Settings:
        blocks: int = 2
        width: int = 32
        noise: int = 5
        steps: int = 1000
        batch: int = 256
        lr: float = 0.01

        def __post_init__(self) -> None:
            require_positive(self, "blocks", "width", "noise", "steps", "batch", "lr")

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        import torch

        from divcore.numerics import networks
        from divcore.numerics.generators import block_network, energy_loss, weights_of

        settings = self.settings
        rng = networks.generator(self.seed, self.name, self.device)
        inputs, y = (networks.tensor(a, self.device) for a in (np.hstack([design.x, design.w]), design.y))
        network = block_network(
            inputs.shape[1] + settings.noise, y.shape[1], settings.blocks, settings.width, rng
        )
        batches = networks.batches(torch.arange(len(y), device=self.device), settings.batch, rng)

        def loss() -> torch.Tensor:
            rows = next(batches)
            noise = torch.randn(2 * len(rows), settings.noise, generator=rng, device=self.device)
            first, second = network(torch.cat([inputs[rows].repeat(2, 1), noise], dim=1)).chunk(2)
            return energy_loss(y[rows], first, second, beta=1)

        self.history = networks.minimise(loss, list(network.parameters()), settings.steps, settings.lr)
        return weights_of(network)

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        from divcore.numerics.generators import generate

        return self.scales["y"].undo(
            generate(self.learned, self._scaled_inputs(x, w, draws), self.seed, self.device)
        )
