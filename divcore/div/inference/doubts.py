"""What a member's bootstrap refits get and its fit lacks, so that intervals allow for what it left out."""

from dataclasses import replace
from itertools import product

import numpy as np

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Term
from divcore.div.model.outcome import Member
from divcore.div.model.splines import TensorSpline
from divcore.div.selection.catalogue import Catalogue
from divcore.div.selection.screening import with_doubts
from divcore.div.training.chain import Problem

MOST_JOINT_DEGREE = 8
# All multiply a prior's standard deviation. They were set for 95% coverage on random worlds.
RIVAL_WIDENING = 2.5
UNDERSMOOTHING = {"location": 4.0, "scale": 2.0, "skew": 2.0}


def doubted(member: Member, problem: Problem, whole: Problem) -> Member:
    """`problem` holds the rows of the refits, and `whole` all rows."""
    equation = member.equation
    if member.structure == "sparse":
        doubts = Catalogue(equation, whole.rows, whole.roles).doubts(equation)
        return replace(member, equation=with_doubts(equation, problem.rows, doubts))
    return replace(member, equation=_undersmoothed(equation))


def _undersmoothed(equation: Equation) -> Equation:
    """With wider priors, the usual remedy for the bias of smoothing."""
    terms = [
        replace(t, penalty=t.penalty / UNDERSMOOTHING[t.head] ** 2) if t.spline else t for t in equation.terms
    ]
    rivals = [_rival_curves(term.spline) for term in terms if term.spline and term.head == "location"]
    return replace(equation, terms=tuple(terms)).with_terms([term for term in rivals if term])


def _rival_curves(spline: TensorSpline) -> Term | None:
    """Every product of a treatment and a noise, as likely as the fit's others of the same total degree.

    In the data a curve in the treatment, one in the noise and their interaction can look alike, and with a
    binary instrument they are alike. Tuning then gives all the variance to one of them.
    """
    treatments, noises = ([j for j, b in enumerate(spline.bases) if b.source[0] == letter] for letter in "xv")
    if not treatments or not noises:
        return None
    own = ~np.delete(spline.degrees, treatments + noises, 1).any(1)
    totals, variances = spline.degrees[own].sum(1), spline.spreads.square().cpu().numpy()[own]
    by_total = np.bincount(totals, variances, MOST_JOINT_DEGREE + 1)
    rows = []
    for noise, k_noise, treatment, k in product(
        noises, range(MOST_JOINT_DEGREE + 1), treatments, range(MOST_JOINT_DEGREE + 1)
    ):
        fits = k < len(spline.bases[treatment].values) and k_noise < len(spline.bases[noise].values)
        if fits and k + k_noise <= MOST_JOINT_DEGREE and by_total[k + k_noise] > 0:
            rows.append(np.bincount([treatment, noise], [k, k_noise], len(spline.bases)))
    if not rows:
        return None
    degrees = np.array(rows, dtype=spline.degrees.dtype)
    totals = degrees.sum(1)
    spreads = RIVAL_WIDENING * np.sqrt(by_total[totals] / np.bincount(totals)[totals])
    return Term(
        "location",
        penalty=1.0,
        spline=TensorSpline(spline.bases, degrees, spline.spreads.new_tensor(spreads)),
    )
