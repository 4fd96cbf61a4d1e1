"""DIV by the authors' recipe: the yardstick for the speed and accuracy of `divcore.DIV`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from divcore.errors import FitError, InputError
from divcore.methods.families.baseline import Baseline
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive
from divcore.seeds import derive_seed


class DIVReference(Baseline):
    """X^ = g(Z, W, e_X, e_H) and Y^ = f(X^, W, e_Y, e_H), trained by the energy score of (X, Y).

    Full-batch Adam for a fixed number of epochs, as in the R package DistributionIV (Holovchak,
    Saengkyongam, Meinshausen and Shen, arXiv:2502.07641). The defaults are that package's; the paper's
    mean experiments use `blocks=4, epochs=10_000`. Unlike the package's, the mean is not trimmed, and each
    distance is raised to `beta` before averaging.
    """

    name = "div_reference"
    seconds, bytes_a_row = 5_000.0, 40_000  # every row passes through the networks at once
    distributional = True
    seeded = True
    uses_torch = True
    query_draws = 4000

    @dataclass(frozen=True)
    class Settings:
        blocks: int = 2
        width: int = 100
        noise: int = 50
        epochs: int = 1000
        lr: float = 1e-3
        beta: float = 1.0
        linear: bool = False

        def __post_init__(self) -> None:
            require_positive(self, "blocks", "width", "noise", "epochs", "lr", "beta")
            if self.beta >= 2:
                raise InputError(f"The setting 'beta' must lie between 0 and 2, not {self.beta}.")

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        import torch

        from divcore.numerics.generators import block_network, energy_loss, weights_of

        settings = self.settings
        rng = torch.Generator(self.device).manual_seed(derive_seed(self.seed, self.name))
        y, x, z, w = (
            torch.tensor(matrix, dtype=torch.float32, device=self.device)
            for matrix in (design.y, design.x, design.z, design.w)
        )
        shared = w.shape[1] + 2 * settings.noise
        g = block_network(z.shape[1] + shared, x.shape[1], settings.blocks, settings.width, rng)
        f_blocks = 0 if settings.linear else settings.blocks
        f = block_network(x.shape[1] + shared, y.shape[1], f_blocks, settings.width, rng)

        def draw() -> torch.Tensor:
            e_x, e_y, e_h = torch.randn(3, len(y), settings.noise, generator=rng, device=self.device)
            treatment = g(torch.cat([z, w, e_x, e_h], dim=1))
            return torch.cat([treatment, f(torch.cat([treatment, w, e_y, e_h], dim=1))], dim=1)

        observed = torch.cat([x, y], dim=1)
        optimiser = torch.optim.Adam([*g.parameters(), *f.parameters()], lr=settings.lr)
        for epoch in range(settings.epochs):
            optimiser.zero_grad()
            loss = energy_loss(observed, draw(), draw(), settings.beta)
            loss.backward()
            optimiser.step()
            self.history.append(loss.item())
            if not np.isfinite(self.history[-1]):
                raise FitError(f"The loss of div_reference is not finite at epoch {epoch}. Lower 'lr'.")
        return weights_of(f)

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        from divcore.numerics.generators import generate

        return self.scales["y"].undo(
            generate(self.learned, self._scaled_inputs(x, w, draws), self.seed, self.device)
        )
