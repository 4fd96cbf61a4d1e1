"""DIVE (Kook and Pfister, arXiv:2406.19986)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from divcore.data.shape import Shape
from divcore.methods.families.baseline import Baseline
from divcore.numerics.design import Design
from divcore.queries.arguments import require_positive
from divcore.queries.functionals import even_levels

MAX_ROWS = 100_000
ACCEPTED_P_VALUE = 0.1
GRID = np.linspace(0, 1, 1001)


class DIVE(Baseline):
    """Finds CDFs F_0 and F_1 under which F_X(Y) is uniform and independent of Z, given rank similarity.

    Each is the normal CDF of an increasing Bernstein polynomial on the outcome's observed range. The weight
    on independence is adjusted until tests accept both properties.
    """

    name = "dive"
    distributional = True
    seeded = True
    uses_torch = True

    @dataclass(frozen=True)
    class Settings:
        order: int = 50
        steps: int = 250
        lr: float = 0.1
        attempts: int = 10

        def __post_init__(self) -> None:
            require_positive(self, "order", "steps", "lr", "attempts")

    @classmethod
    def refusal(cls, shape: Shape, settings: Any) -> str | None:
        if tuple(shape.treatments) != ("binary",):
            return "it needs one binary treatment"
        if tuple(shape.outcomes) != ("continuous",):
            return "it needs one continuous outcome"
        if shape.mass_point:
            return "it needs a smooth outcome, and over a fifth of the rows share one value"
        if shape.covariate_width:
            return "it cannot adjust for covariates"
        if shape.rows > MAX_ROWS:
            return f"it trains on all rows at once, and is limited to {MAX_ROWS:,}"
        return super().refusal(shape, settings)

    def _learn(self, design: Design) -> dict[str, np.ndarray]:
        import torch
        from scipy.stats import cramervonmises

        from divcore.numerics import kernels, networks

        settings, rows, order = self.settings, len(design.y), self.settings.order
        position = (design.y[:, 0] - design.y.min()) / np.ptp(design.y)
        arm = networks.tensor(design.x > 0, self.device).long()
        basis = networks.tensor(_bernstein(position, order), self.device)
        slope_basis = networks.tensor(order * _bernstein(position, order - 1), self.device)
        instruments = networks.tensor(kernels.kernel_features(design.z, bandwidth=1), self.device)
        tested = kernels.kernel_features(design.z)
        uniform = (torch.arange(rows, device=self.device) + 0.5) / rows
        # One increasing vector an arm: a free first entry, then positive steps. It starts from -3 to 3.
        rng = networks.generator(self.seed, self.name, self.device)
        free = 0.05 * torch.randn(order + 1, 2, generator=rng, device=self.device)
        free[0] -= 3
        free[1:] += np.log(np.expm1(6 / order))

        def coefficients() -> torch.Tensor:
            return torch.cat([free[:1], torch.nn.functional.softplus(free[1:])]).cumsum(dim=0)

        def scores() -> torch.Tensor:
            return (basis @ coefficients()).gather(1, arm)

        def surprise() -> torch.Tensor:
            slopes = (slope_basis @ torch.nn.functional.softplus(free[1:])).gather(1, arm)
            return (scores().square() / 2 - slopes.log()).mean()

        def loss() -> torch.Tensor:
            normal = scores()
            unevenness = (torch.special.ndtr(normal[:, 0]).sort().values - uniform).square().mean()
            return unevenness + weight * kernels.hsic(normal, instruments) / (rows - 1)

        def tests() -> tuple[Any, tuple[float, float]]:
            ranks = torch.special.ndtr(scores()).detach().cpu().numpy().astype(float)
            independence = kernels.independence_test(kernels.kernel_features(ranks), tested)
            return cramervonmises(ranks[:, 0], "uniform"), independence

        networks.minimise(surprise, [free], settings.steps, settings.lr)
        warm_start = free.detach().clone()
        uniformity, (dependence, _) = tests()
        weight = uniformity.statistic / rows / dependence
        for attempt in range(1, settings.attempts + 1):
            free = warm_start.clone()
            self.history = networks.minimise(loss, [free], settings.steps, settings.lr)
            uniformity, (_, independence) = tests()
            if min(uniformity.pvalue, independence) > ACCEPTED_P_VALUE:
                break
            weight *= (1 + 10 / attempt) ** (1 if independence < uniformity.pvalue else -1)
        return {
            "scores": _bernstein(GRID, order) @ coefficients().detach().cpu().numpy(),
            "outcomes": design.y.min() + GRID * np.ptp(design.y),
        }

    def _draws(self, x: pd.DataFrame, w: pd.DataFrame | None, draws: int) -> np.ndarray:
        from scipy.special import ndtri

        arms = self._scaled_treatments(x)[:, 0]
        normal = ndtri(even_levels(draws, 1))
        by_arm = np.array(
            [np.interp(normal, scores, self.learned["outcomes"]) for scores in self.learned["scores"].T]
        )
        return self.scales["y"].undo(by_arm[(arms > 0).astype(int), :, None])


def _bernstein(position: np.ndarray, order: int) -> np.ndarray:
    from scipy.special import comb

    powers = np.arange(order + 1)
    return comb(order, powers) * position[:, None] ** powers * (1 - position[:, None]) ** (order - powers)
