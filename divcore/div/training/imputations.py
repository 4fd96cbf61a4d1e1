"""What each training row reveals about the noises of the equations fitted so far.

A continuous value gives its noise exactly: the control variable of Imbens and Newey (2009). An atom only
bounds it, so the row then carries a few weighted values that span the possibilities (fractional imputation).
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from divcore.div.model.axis import Axis
from divcore.div.model.chunks import chunk_slices, take
from divcore.div.model.equation import Equation
from divcore.div.model.layers import Inputs
from divcore.div.training.rows import Rows, phases

NOISE_BOUND = 6.0
LEVERAGE_BOUND = 8.0


@dataclass(frozen=True)
class Rule:
    """A quadrature rule on the unit cube: `nodes` and its cells' ends are (dimensions, imputations)."""

    nodes: Tensor
    starts: Tensor
    ends: Tensor
    mass: Tensor

    @classmethod
    def of(cls, dimensions: int, wide: bool, device: torch.device) -> "Rule":
        """`wide` says that atoms hold so much probability that the noise varies a lot within one."""
        if dimensions <= 1:
            scores = torch.linspace(-1, 1, 10 if wide else 4, dtype=torch.float64) * (2.6 if wide else 1.8)
            mass, ranks = torch.softmax(-0.5 * scores.square(), 0), torch.arange(len(scores))[None]
        else:
            points = torch.quasirandom.SobolEngine(dimensions, scramble=True, seed=0).draw(32)
            mass, ranks = torch.full((32,), 1 / 32, dtype=torch.float64), points.T.argsort().argsort()
            scores = ndtri(mass.cumsum(0) - mass / 2)
        nodes, ends = ndtr(scores / (mass @ scores.square()).sqrt()), mass.cumsum(0)
        parts = nodes[ranks], (ends - mass)[ranks], ends[ranks], mass
        return cls(*(part.to(device) for part in parts))


@dataclass(frozen=True)
class Imputations:
    inputs: Inputs
    mass: Tensor
    rule: Rule
    used: int = 0  # dimensions of the rule spent

    def with_inputs(self, **inputs: Tensor) -> "Imputations":
        return replace(self, inputs=self.inputs | inputs)

    def rows(
        self, axis: Axis, values: Tensor, weights: Tensor, clusters: Tensor | None, sources: tuple[str, ...]
    ) -> Rows:
        """Training rows for an equation that reads `sources`. A NaN value says nothing, and is left out."""
        inputs = {name: self.inputs[name] for name in sources if name in self.inputs}
        read = [part for name, part in inputs.items() if name != "z" or "x" not in inputs]
        # The score bounds the pull of an extreme value, but not that of an extreme input.
        extremes = torch.stack([part.abs().amax((1, 2)) for part in read]).amax(0)
        weights = weights * (LEVERAGE_BOUND / extremes).clamp(max=1).square()
        rows = Rows(
            inputs, self.mass, *axis.interval(values), weights, phases(len(values), values.device), clusters
        )
        return rows.take(~values.isnan()) if values.isnan().any() else rows

    def observe(self, equation: Equation, values: Tensor) -> "Revealed":
        bounded = len(equation.axis.atoms) > 0
        imputations = len(self.rule.mass) if bounded else self.mass.shape[1]
        slices = chunk_slices(len(values), imputations, values.device)
        parts = [self._observe(equation, values[rows], rows, bounded) for rows in slices]
        mass, noise, starts, ends = (torch.cat(column) for column in zip(*parts, strict=True))
        return Revealed(replace(self, mass=mass, used=self.used + bounded), noise[..., None], starts, ends)

    def _observe(self, equation: Equation, values: Tensor, rows: slice, bounded: bool) -> tuple[Tensor, ...]:
        law, mass = equation.given(take(self.inputs, rows)), self.mass[rows]
        lower, upper = (end[:, None] for end in equation.axis.interval(values.nan_to_num()))
        noise = law.noise(upper).clamp(-NOISE_BOUND, NOISE_BOUND)
        likelihood = law.density(upper).nan_to_num() if mass.shape[1] > 1 else torch.ones_like(mass)
        starts = ends = noise
        if bounded:
            silent, atom = values.isnan()[:, None], upper > lower
            first = ndtr(law.noise(lower).masked_fill(silent, -NOISE_BOUND).clamp(-NOISE_BOUND, NOISE_BOUND))
            width = ndtr(noise.masked_fill(silent, NOISE_BOUND)) - first
            rule = (self.rule.nodes, self.rule.starts, self.rule.ends)
            ranks, starts, ends = (first + width * part[self.used] for part in rule)
            noise, likelihood = ndtri(ranks), torch.where(atom | silent, width, likelihood)
            mass = mass if self.used else mass * self.rule.mass
        mass = mass * (likelihood + 1e-250)
        return mass / mass.sum(1, keepdim=True), noise, starts, ends


@dataclass(frozen=True)
class Revealed:
    """An equation's noise at the observed values."""

    imputations: Imputations  # reweighted by those values
    noise: Tensor  # (rows, imputations, 1)
    starts: Tensor  # each imputation's cell of ranks, (rows, imputations)
    ends: Tensor

    def take(self, rows: Tensor) -> "Revealed":
        whole = self.imputations
        imputations = replace(whole, inputs=take(whole.inputs, rows), mass=whole.mass[rows])
        return Revealed(imputations, self.noise[rows], self.starts[rows], self.ends[rows])
