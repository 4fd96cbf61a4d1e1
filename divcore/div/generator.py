"""The fitted generator: X = g(Z, W, noise), then Y = f(X, W, the same noise, more noise)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.special import ndtri

from divcore.div.calibration import calibrated
from divcore.div.equation import Equation
from divcore.div.layers import Inputs
from divcore.div.rows import chunk_slices
from divcore.div.treatment import Treatment


@dataclass(frozen=True)
class Generator:
    """A chain of equations. Each reads the noises of those before it, which makes them dependent.

    The treatments' noises are the inputs "v0", "v1", ..., their anchors "c0", ..., the rivalries of splits
    "r1", ..., and the outcomes' noises "e0", .... `ranks` holds all the noises as uniform draws,
    (points or 1, draws, noises).
    """

    treatments: tuple[Treatment, ...]
    outcomes: tuple[Equation, ...]
    calibrations: tuple[Tensor, ...]  # one table an outcome

    @property
    def noises(self) -> int:
        return len(self.treatments) + len(self.outcomes)

    @property
    def equations(self) -> list[Equation]:
        return [*(treatment.equation for treatment in self.treatments), *self.outcomes]

    def draw_treatments(self, inputs: Inputs, ranks: Tensor) -> Tensor:
        """(points, draws, treatment equations), given the inputs "z" and "w"."""
        noise, values = ndtri(ranks), []
        for index, treatment in enumerate(self.treatments):
            values.append(treatment.generate(inputs, noise[..., index]))
            inputs = inputs | {f"v{index}": noise[..., index, None]}
        return torch.stack(torch.broadcast_tensors(*values), -1)

    def draw_outcomes(self, inputs: Inputs, ranks: Tensor) -> Tensor:
        """(points, draws, outcomes), given the inputs "x" and "w"."""
        noise, inputs, values = ndtri(ranks), dict(inputs), []
        for index, treatment in enumerate(self.treatments):
            inputs[f"c{index}"] = treatment.anchor(inputs, noise[..., index])
            inputs[f"v{index}"], inputs[f"r{index}"] = noise[..., index, None], noise.new_zeros(1, 1, 1)
        for index, equation in enumerate(self.outcomes):
            own = len(self.treatments) + index
            values.append(calibrated(equation, self.calibrations[index], inputs, ranks[..., own]))
            inputs[f"e{index}"] = noise[..., own, None]
        return torch.stack(torch.broadcast_tensors(*values), -1)

    def covariate_effects(self, inputs: Inputs) -> Tensor:
        """The first outcome's location at each row of "w", with every other input at its centre."""
        centres = {"x": torch.zeros_like(inputs["x"][:1])}
        for index in range(len(self.treatments)):
            centres |= dict.fromkeys((f"v{index}", f"c{index}", f"r{index}"), centres["x"][..., :1])
        chunks = chunk_slices(len(inputs["w"]), 1, centres["x"].device)
        return torch.cat(
            [self.outcomes[0].given(centres | {"w": inputs["w"][c]}).location[:, 0] for c in chunks]
        )

    def parameters(self) -> Tensor:
        """Everything in which a bootstrap replicate differs, as one vector."""
        return torch.cat([*(e.weights for e in self.equations), *(t.flatten() for t in self.calibrations)])

    def with_parameters(self, parameters: Tensor) -> "Generator":
        sizes = [*(len(e.weights) for e in self.equations), *(t.numel() for t in self.calibrations)]
        parts = iter(parameters.split(sizes))
        treatments = tuple(
            replace(t, equation=replace(t.equation, weights=next(parts))) for t in self.treatments
        )
        outcomes = tuple(replace(equation, weights=next(parts)) for equation in self.outcomes)
        return Generator(treatments, outcomes, tuple(next(parts).view_as(t) for t in self.calibrations))
