"""Everything that one equation may grow, at what cost."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from divcore.div.model.equation import Equation, Roles
from divcore.div.model.layers import Layer, Term
from divcore.div.selection.candidates import driver_terms, moved_units, noise_terms, offer, warp_terms
from divcore.div.selection.units import Column, columns, whole
from divcore.div.training.rows import Rows

SHAPE_COST_PER_ROW = 5e-4
"""In a large sample, changes of shape too slight to matter are still detectable. This leaves them out."""

LINK_COST = 6.0
"""What a first link pays on top. It can mimic heavy-tailed noise in the data, yet not under intervention."""

MOST_CURVED = 40
MOST_PAIRED = 24
MOST_CURVED_NOISES = 5


class Catalogue:
    """What it holds for covariates follows what has been chosen."""

    def __init__(self, equation: Equation, rows: Rows, roles: Roles) -> None:
        self.roles, self.surcharge, rows = roles, len(rows) * SHAPE_COST_PER_ROW, rows.thinned(20_000)
        self.noises = [columns(rows, name)[0] for name in roles.noises[:MOST_CURVED_NOISES]]
        self.drivers = whole(rows, roles.driver) if roles.driver else None
        self.driver_columns = columns(rows, roles.driver)
        self.covariates = columns(rows, "w")
        curved = [column for column in self.driver_columns if column.curved][:MOST_CURVED]
        self.standing = [*warp_terms(equation), offer("skew")]
        for column in curved:
            self.standing += driver_terms(column, self.noises if len(curved) < 4 else [], len(curved))
        for a, b in combinations(curved[:4], 2):
            self.standing.append(offer("location", a.smooth(1.0), b.smooth(1.0), rivals=len(curved)))
        for noise in self.noises:
            self.standing += noise_terms(noise, self.drivers, len(self.noises))
        if self.drivers:
            self.standing += [
                offer("scale", self.drivers),
                offer("skew", self.drivers),
                offer("rank_shift", self.drivers),
            ]
            if 1 < self.drivers.size <= MOST_PAIRED:
                pairs = self.drivers.size**2
                self.standing.append(offer("location", self.drivers, self.drivers, rivals=pairs, pool=True))

    def offers(self, equation: Equation) -> list[Term]:
        terms = self.standing + (list(self._covariate_terms(equation)) if self.covariates else [])
        known = {term.key for term in equation.terms}
        first_link = equation.link.identity and not equation.axis.discrete
        surcharges = {"location": 0, "link": self.surcharge + 2 * LINK_COST * first_link}
        offers = [
            replace(term, cost=term.cost + surcharges.get(term.head, self.surcharge))
            for term in terms
            if self.roles.allows(term.head, equation.axis.binary)
            and (equation.rank_shifted or term.head != "rank_shift")
            and term.key not in known
        ]
        return offers + list(moved_units(equation))

    def doubts(self, equation: Equation) -> list[Term]:
        """The main ways to depart from the fit that the data may have been too few to show."""
        terms = [offer("location", column.smooth(0.5)) for column in self.driver_columns[:3] if column.curved]
        terms += [offer("location", noise.smooth(1.0)) for noise in self.noises]
        terms += [offer("scale", noise.linear) for noise in self.noises]
        if self.drivers:
            terms += [
                offer("scale", self.drivers),
                *(offer("location", self.drivers, n.linear) for n in self.noises),
            ]
        known = {term.key for term in equation.terms}
        return [t for t in terms if self.roles.allows(t.head, equation.axis.binary) and t.key not in known]

    def _covariate_terms(self, equation: Equation) -> Iterator[Term]:
        count = len(self.covariates)
        every = Layer("w", tuple(range(count)))
        ranked, engaged = self._by_importance(equation, every)
        leading = replace(every, columns=tuple(sorted(column.column for column in ranked[:MOST_PAIRED])))
        partners = [noise.linear for noise in self.noises]
        partners += [self.drivers] if self.drivers and self.drivers.size <= 10 else []
        for partner in partners:
            yield offer("location", partner, every, rivals=count * partner.size, pool=True)
            yield offer("location", partner, leading)
            yield offer("scale", partner, leading, rivals=count * partner.size, pool=True)
        for head in ("scale", "skew", "rank_shift"):
            yield offer(head, every, rivals=count, pool=True)
            yield offer(head, leading)
        yield offer("location", leading, leading, rivals=leading.size**2 / 2 + 1, pool=True)
        curved = [column for column in ranked if column.curved][:MOST_CURVED]
        for column in curved:
            yield offer("location", column.square, rivals=len(curved))
            yield offer("location", column.smooth(0.5), rivals=len(curved))
            yield offer("scale", column.smooth(1.2), rivals=len(curved))
            if self.drivers and self.drivers.size <= 3:
                yield offer("location", self.drivers, column.smooth(1.0), rivals=len(curved))
        close = [column for column in curved if column.column in engaged or len(curved) <= 3][:5]
        for column in close:
            yield offer("location", column.cuts("step", 50), rivals=20 * len(close), pool=True)
            for width in (1.2, 0.22):
                yield offer("location", column.smooth(width), rivals=len(close))
            for driver in [driver for driver in self.driver_columns if driver.curved][:2]:
                yield offer("location", driver.smooth(0.8), column.smooth(1.2), rivals=len(close))
        for a, b in combinations(close, 2):
            yield offer("location", a.smooth(1.0), b.smooth(1.0), rivals=len(close) ** 2)
        for driver in [driver for driver in self.driver_columns if driver.curved][:2]:
            yield offer("location", driver.square, leading, rivals=count, pool=True)
            for column in [column for column in ranked if column.column in engaged][:3]:
                yield offer("location", driver.smooth(0.5), column.linear, rivals=count)

    def _by_importance(self, equation: Equation, every: Layer) -> tuple[list[Column], set[int]]:
        """Covariates that a grown term reads come first, then the others by their linear weight."""
        pairs = zip(equation.terms, equation.term_weights, strict=True)
        weights = next(weights for term, weights in pairs if term.layers == (every,)).abs().tolist()
        layers = [layer for term in equation.terms if term.tuned for layer in term.layers]
        engaged = {layer.columns[0] for layer in layers if layer.source == "w" and len(layer.columns) == 1}
        ranked = sorted(self.covariates, key=lambda c: (c.column not in engaged, -weights[c.column]))
        return ranked, engaged
