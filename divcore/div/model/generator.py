"""The fitted generator: X = g(Z, W, noise), then Y = f(X, W, the same noise, more noise)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.special import ndtri

from divcore.div.model.chunks import chunk_slices
from divcore.div.model.equation import Equation
from divcore.div.model.layers import Inputs
from divcore.div.model.outcome import Outcome
from divcore.div.model.treatment import Treatment


@dataclass(frozen=True)
class Generator:
    """A chain of equations. Each reads the noises of those before it, which makes them dependent.

    The treatments' noises are the inputs "v0", "v1", ..., the expected treatments "c0", ..., the selection
    corrections "r1", ..., and the outcomes' noises "e0", .... `ranks` holds all the noises as uniform draws,
    (points or 1, draws, noises).
    """

    treatments: tuple[Treatment, ...]
    outcomes: tuple[Outcome, ...]
    order: tuple[int, ...]  # the user's column of each outcome
    mixed: bool  # whether there are two more ranks, which pick the members and an instrument row

    @property
    def noises(self) -> int:
        return len(self.treatments) + len(self.outcomes) + 2 * self.mixed

    @property
    def equations(self) -> list[Equation]:
        """The treatments', then that of each outcome's heaviest member."""
        return [t.equation for t in self.treatments] + [o.members[0].equation for o in self.outcomes]

    def draw_treatments(self, inputs: Inputs, ranks: Tensor) -> Tensor:
        """(points, draws, treatment equations), given the inputs "z" and "w"."""
        noise, values = ndtri(ranks), []
        for index, treatment in enumerate(self.treatments):
            values.append(treatment.generate(inputs, noise[..., index]))
            inputs = inputs | {f"v{index}": noise[..., index, None]}
        return torch.stack(torch.broadcast_tensors(*values), -1)

    def draw_outcomes(self, inputs: Inputs, ranks: Tensor) -> Tensor:
        """(points, draws, outcomes), given the inputs "x" and "w", and "z" for rows as they are observed."""
        noise, inputs, values = ndtri(ranks), dict(inputs), []
        for index, treatment in enumerate(self.treatments):
            inputs[f"c{index}"] = treatment.expected(inputs, noise[..., index])
            inputs[f"v{index}"], inputs[f"r{index}"] = noise[..., index, None], noise.new_zeros(1, 1, 1)
        if any(m.extrapolation is not None for outcome in self.outcomes for m in outcome.members):
            inputs["u"] = self.treatments[0].unreached(inputs, noise[..., 0])
        if "z" not in inputs and any(m.equation.offset for outcome in self.outcomes for m in outcome.members):
            first = self.treatments[0]
            inputs["z"] = first.reference[
                torch.bucketize(ranks[..., -1].contiguous(), first.shares.cumsum(0)[:-1])
            ]
        for index, outcome in enumerate(self.outcomes):
            own = len(self.treatments) + index
            values.append(outcome.draw(inputs, ranks[..., own], ranks[..., -2]))
            inputs[f"e{index}"] = noise[..., own, None]
        placed = [values[self.order.index(column)] for column in range(len(values))]
        return torch.stack(torch.broadcast_tensors(*placed), -1)

    def covariate_effects(self, inputs: Inputs) -> Tensor:
        """The first outcome's location at each row of "w", with every other input at its centre."""
        centres = {name: torch.zeros_like(inputs[name][:1]) for name in ("x", "z")}
        for index in range(len(self.treatments)):
            centres |= dict.fromkeys((f"v{index}", f"c{index}", f"r{index}"), centres["x"][..., :1])
        equation, chunks = (
            self.outcomes[0].members[0].equation,
            chunk_slices(len(inputs["w"]), 1, inputs["w"].device),
        )
        return torch.cat([equation.given(centres | {"w": inputs["w"][c]}).location[:, 0] for c in chunks])

    def monotone(self) -> "Generator":
        """Without the classical members. Each outcome must have another."""

        def rest(outcome: Outcome) -> Outcome:
            members = [member for member in outcome.members if not member.equation.offset]
            total = sum(member.weight for member in members)
            return replace(outcome, members=tuple(replace(m, weight=m.weight / total) for m in members))

        return replace(self, outcomes=tuple(map(rest, self.outcomes)))

    def replicate(self, replicate: "Replicate") -> "Generator":
        members = [o.members[pick] for o, pick in zip(self.outcomes, replicate.members, strict=True)]
        sizes = [*(len(t.equation.weights) for t in self.treatments), *(len(m.parameters()) for m in members)]
        parts = iter(replicate.parameters.split(sizes))
        treatments = tuple(
            replace(t, equation=replace(t.equation, weights=next(parts))) for t in self.treatments
        )
        pairs = zip(self.outcomes, members, strict=True)
        outcomes = tuple(replace(o, members=(member.with_parameters(next(parts)),)) for o, member in pairs)
        return replace(self, treatments=treatments, outcomes=outcomes)


@dataclass(frozen=True)
class Replicate:
    """A bootstrap refit: one member of each outcome, and the parameters of the treatments and of those."""

    members: tuple[int, ...]
    parameters: Tensor
