"""One generated column: a network of its inputs and one standard normal noise, increasing in the noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from divcore.div.model.axis import Axis
from divcore.div.model.layers import ROW_HEADS, Activations, Head, Inputs, Term
from divcore.div.model.warp import Grid, Warp


@dataclass(frozen=True)
class Roles:
    """What an equation reads. Covariates are the input "w", if there is one."""

    driver: str | None  # the instruments for a treatment, the treatments for an outcome
    noises: tuple[str, ...] = ()
    expected: tuple[str, ...] = ()
    linear: bool = False  # only the noise's shape may grow
    mean_only: bool = False
    link: bool = True
    classical: bool = False  # the treatments enter by a fixed offset, and confounding may vary with "z"

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.driver or "w", "w", *["z"] * (self.driver == "x"), *self.noises, *self.expected)

    def with_inputs(self, noise: str, expected: tuple[str, ...] = ()) -> "Roles":
        return replace(self, noises=(*self.noises, noise), expected=(*self.expected, *expected))

    def allows(self, head: Head, binary: bool) -> bool:
        if self.mean_only or binary:
            return head == "location" and not self.linear
        return head == "noise" or (not self.linear and (self.link or head != "link"))


@dataclass(frozen=True)
class Equation:
    """position = link^-1(location + scale * unbend(shape^-1(noise + rank_shift), skew)).

    `axis` turns a position into a value. Location, log scale, skew and rank shift are sums of terms of the
    inputs, and link and shape are increasing maps. bend(t) = t + skew * (sqrt(1 + t^2) - 1). The `offset` is
    a part of the location that training leaves alone.
    """

    axis: Axis
    link_grid: Grid
    noise_grid: Grid
    terms: tuple[Term, ...]
    weights: Tensor
    offset: tuple[Term, ...]
    offset_weights: Tensor
    most_skew: float = 0.9

    @cached_property
    def term_weights(self) -> tuple[Tensor, ...]:
        return self.weights.split([term.size for term in self.terms])

    @cached_property
    def link(self) -> Warp:
        return Warp(self.link_grid, self._log_slopes("link"))

    @cached_property
    def shape(self) -> Warp:
        return Warp(self.noise_grid, self._log_slopes("noise"))

    @property
    def matched(self) -> bool:
        """Whether a continuous column has a link, which calibration then matches to the data."""
        return not self.link.identity and not self.axis.discrete

    @property
    def rank_shifted(self) -> bool:
        return any(term.head == "rank_shift" for term in self.terms)

    def with_terms(self, terms: Sequence[Term]) -> "Equation":
        """The same function, with more terms whose weights are zero."""
        zeros = self.weights.new_zeros(sum(term.size for term in terms))
        return replace(self, terms=(*self.terms, *terms), weights=torch.cat([self.weights, zeros]))

    def segments(self, head: Head) -> Activations:
        """What the terms of a warp read."""
        return Activations({"segments": (self.link_grid if head == "link" else self.noise_grid).inputs})

    def _log_slopes(self, head: Head) -> Tensor | None:
        total = self._total(head, self.segments(head))
        return None if total is None else total[0]

    def _total(self, head: Head, activations: Activations) -> Tensor | None:
        fixed = self.offset_weights.split([term.size for term in self.offset]) if self.offset else ()
        pairs = zip(self.terms + self.offset, self.term_weights + fixed, strict=True)
        outputs = [activations.output(term, weights) for term, weights in pairs if term.head == head]
        # Small shapes first, so that most sums run before rows and draws are crossed.
        outputs.sort(key=lambda output: (output.ndim, output.numel(), output.shape))
        return sum(outputs[1:], outputs[0]) if outputs else None

    def given(self, inputs: Inputs | Activations) -> "Conditional":
        activations = inputs if isinstance(inputs, Activations) else Activations(inputs)
        location, log_scale, skew, rank_shift = (self._total(head, activations) for head in ROW_HEADS)
        assert location is not None
        scale = location.new_ones(1, 1) if log_scale is None else log_scale.clamp(-12, 8).exp()
        return Conditional(
            self, location, scale, None if skew is None else self.most_skew * skew.tanh(), rank_shift
        )


@dataclass(frozen=True)
class Conditional:
    """An equation at given inputs. Every tensor broadcasts to (rows, imputations), after any leading axis."""

    equation: Equation
    location: Tensor
    scale: Tensor
    skew: Tensor | None
    rank_shift: Tensor | None

    def standardise(self, positions: Tensor) -> Tensor:
        return (self.equation.link(positions) - self.location) / self.scale

    def bend(self, standardised: Tensor) -> Tensor:
        if self.skew is None:
            return standardised
        return standardised + self.skew * ((1 + standardised.square()).sqrt() - 1)

    def unbend(self, residual: Tensor) -> Tensor:
        if self.skew is None:
            return residual
        shifted, slack = residual + self.skew, 1 - self.skew.square()
        return (shifted - self.skew * (shifted.square() + slack).sqrt()) / slack

    def residual(self, positions: Tensor) -> Tensor:
        return self.bend(self.standardise(positions.clamp(-1e30, 1e30)))

    def noise(self, positions: Tensor) -> Tensor:
        """The noise that generates each position."""
        return self.to_noise(self.residual(positions))

    def to_noise(self, residual: Tensor) -> Tensor:
        shaped = self.equation.shape(residual)
        return shaped if self.rank_shift is None else shaped - self.rank_shift

    def from_noise(self, noise: Tensor) -> Tensor:
        return self.equation.shape.inverse(noise if self.rank_shift is None else noise + self.rank_shift)

    def density(self, positions: Tensor) -> Tensor:
        """Up to a factor that all of a row's imputations share."""
        standardised = self.standardise(positions)
        residual = self.bend(standardised)
        shape = self.equation.shape
        slope = shape.slope(residual) * self.bend_slope(standardised) / self.scale
        return torch.exp(-0.5 * self.to_noise(residual).square().clamp(max=900)) * slope

    def bend_slope(self, standardised: Tensor) -> Tensor | float:
        if self.skew is None:
            return 1.0
        return 1 + self.skew * standardised * (1 + standardised.square()).rsqrt()

    def latent(self, residual: Tensor) -> Tensor:
        return torch.addcmul(self.location, self.scale, self.unbend(residual))

    def from_residual(self, residual: Tensor) -> Tensor:
        link = self.equation.link
        positions = link.inverse(self.latent(residual))
        if not link.identity:
            # No row informs a link beyond the data, and its inverse may be explosive there.
            positions = positions.clamp(link.grid.knots[0] - 1e-9, link.grid.knots[-1] + 1e-9)
        return self.equation.axis.value(positions)

    def generate(self, noise: Tensor) -> Tensor:
        """Values in the data's units."""
        return self.from_residual(self.from_noise(noise))
