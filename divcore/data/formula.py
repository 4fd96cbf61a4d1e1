"""The text of a formula in fixest's form: outcome ~ covariates | fixed effects | treatment ~ instruments.

formulaic splits the text and works out its terms. It sees only stand-ins for the columns and calls, and so
has nothing to run.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from divcore.data.expressions import Expression, expression
from divcore.data.frames import ROLES
from divcore.data.limits import MAX_ENCODED_COLUMNS
from divcore.errors import InputError

# The factors that a term multiplies.
Term = tuple[Expression, ...]
FORM = "y ~ covariates | fixed effects | treatment ~ instruments"
_LONGEST = 20_000
_SIGNS = re.compile(r"\*\*|[-+*/:^()|~]")


@dataclass(frozen=True)
class Formula:
    """`terms` are by role: y, x, z and w. Each set of fixed effects crosses one or more columns."""

    terms: dict[str, list[Term]]
    fixed_effects: list[tuple[str, ...]]

    def names(self, roles: str = "yxzw") -> list[str]:
        """The columns that the terms of these roles read."""
        return list(dict.fromkeys(name for factor in self.factors(roles) for name in factor.names))

    def factors(self, roles: str = "yxzw") -> list[Expression]:
        return [factor for role in roles for term in self.terms[role] for factor in term]

    def labels(self, role: str) -> list[str]:
        return [label(term) for term in self.terms[role]]

    def with_fixed_effects(self, names: Iterable[str]) -> "Formula":
        """A formula without fixed effects may be given some beside it."""
        sets: list[tuple[str, ...]] = [(name,) for name in names]
        if self.fixed_effects and sets and set(sets) != set(self.fixed_effects):
            raise InputError("the fixed effects given contradict the formula's. Give them in one place.")
        return replace(self, fixed_effects=self.fixed_effects or sets)

    @property
    def groupings(self) -> list[str]:
        """The columns of the fixed effects."""
        return list(dict.fromkeys(name for names in self.fixed_effects for name in names))

    @property
    def categories(self) -> list[str]:
        """The columns that only ever stand in C()."""
        computed = {n for f in self.factors() if not (f.as_category and f.column) for n in f.names}
        return [name for name in self.names() if name not in computed]


def label(term: Iterable[Expression]) -> str:
    return ":".join(
        factor.column if factor.column and not factor.as_category else factor.text for factor in term
    )


@functools.lru_cache(maxsize=256)
def parse_formula(text: str) -> Formula:
    if len(text) > _LONGEST:
        raise InputError(f"the formula has over {_LONGEST:,} characters. List the columns by role instead.")
    factors: list[Expression] = []
    parts = [part.split("~") for part in " ".join(_tokens(text, factors)).split("|")]
    if [len(part) for part in parts] not in ([2, 2], [2, 1, 2]):
        raise InputError(
            f"the formula must read {FORM}, where the fixed effects are optional. "
            "With no covariates write 1, as in y ~ 1 | x ~ z."
        )
    (outcomes, covariates), *middle, (treatments, instruments) = parts
    fixed_effects = _fixed_effects(middle[0][0], factors) if middle else []
    terms = {}
    for role, word, part in (
        ("y", "outcome", outcomes),
        ("x", "treatment", treatments),
        ("z", "instrument", instruments),
        ("w", "covariates", covariates),
    ):
        terms[role], has_intercept = _terms(part, factors, word)
        if not terms[role] and role != "w":
            raise InputError(f"the formula names no {word}. It must read {FORM}.")
        if role == "w" and not (has_intercept or fixed_effects):
            raise InputError("every model has an intercept. Remove the formula's 0 or -1.")
    if any(len(term) > 1 for term in terms["y"]):
        raise InputError("the formula's outcome is an interaction. For arithmetic write I(a * b).")
    _check_roles(formula := Formula(terms, fixed_effects))
    return formula


def _check_roles(formula: Formula) -> None:
    """A covariate or instrument cannot stay fixed while what it is made from moves."""
    for role, others in (("x", "wz"), ("y", "wzx")):
        own = {term[0].names[0] for term in formula.terms[role] if len(term) == len(term[0].names) == 1}
        for other in others:
            for term in formula.terms[other]:
                if shared := own.intersection(name for factor in term for name in factor.names):
                    remedy = "Move it to the treatments' part." if role + other == "xw" else "Leave it out."
                    raise InputError(
                        f"the formula's {ROLES[other]} {label(term)} uses the {ROLES[role]} "
                        f"{shared.pop()!r}. {remedy}"
                    )


def _tokens(text: str, factors: list[Expression]) -> Iterable[str]:
    """Signs, numbers, and for each column or call its place in `factors`, as t0, t1 and so on."""
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos.tokenize import tokenize

    try:
        tokens = list(tokenize(text))
    except FormulaicError:
        raise InputError("the formula has a bracket or quote that is not closed. Correct it.") from None
    places: dict[Any, int] = {}
    for token in tokens:
        kind, word = token.kind.value if token.kind else "", token.token
        if kind in ("name", "python"):
            if kind == "python" and re.fullmatch(r"[\w.]+\[.*", word):
                raise InputError(
                    f"the formula's {word} is a varying slope, which is not absorbed. Write C(g):x."
                )
            factor = expression(f"`{word}`" if kind == "name" else word)
            key = (re.sub(r"\s", "", factor.text) if kind == "python" else word, factor.names)
            if places.setdefault(key, len(factors)) == len(factors):
                factors.append(factor)
            yield f"t{places[key]}"
        elif re.fullmatch(r"\d", word):
            yield word
        elif _SIGNS.sub("", word).strip():
            raise InputError(f"the formula has {word[:40]!r}, which is no column. Put arithmetic in I().")
        else:
            yield from _SIGNS.findall(word)


def _fixed_effects(part: str, factors: list[Expression]) -> list[tuple[str, ...]]:
    if part.strip() in ("0", "1"):
        return []
    sets = [[factors[int(place)].column for place in re.findall(r"t(\d+)", one)] for one in part.split("+")]
    if not re.fullmatch(r"\s*t\d+( [+^:] t\d+)*\s*", part) or not all(map(all, sets)):
        raise InputError("the formula's fixed effects must be columns, as in firm + year or state^year.")
    return list(dict.fromkeys(tuple(map(str, names)) for names in sets))


def _terms(part: str, factors: list[Expression], word: str) -> tuple[list[Term], bool]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    # fixest squares x^2, where R and formulaic leave x. A difference of outcomes would lose its second half.
    if power := re.search(r"t(\d+)(?: \))* (?:\^|\*\*)", re.sub(r"[+*] t\d+ \)", "", part)):
        name = label([factors[int(power[1])]])
        raise InputError(f"in a formula {name}^2 can be read in two ways. For a power write I({name}**2).")
    if re.search(r"- [t(]", part) and word != "covariates":
        raise InputError(
            f"a minus in the formula's {word} would remove a term. For arithmetic write I(a - b)."
        )
    parser = DefaultFormulaParser()
    try:
        if _most_terms(parser.get_ast(part)) > MAX_ENCODED_COLUMNS:
            raise InputError(f"the formula has over {MAX_ENCODED_COLUMNS:,} terms. Use fewer interactions.")
        found: Any = parser.get_terms(part)
        stand_ins = [[factor.expr for factor in term.factors] for term in found.root]
        terms = [tuple(factors[int(name[1:])] for name in names) for names in stand_ins if names != ["1"]]
    except InputError:
        raise
    except (FormulaicError, ValueError, TypeError, AttributeError, RecursionError):
        raise InputError(
            f"the formula's {word} cannot be read. Join terms with +, : or *, and put arithmetic in I()."
        ) from None
    return sorted(terms, key=len), ["1"] in stand_ins


def _most_terms(node: Any) -> float:
    """A bound that is known before the terms are, since a short formula can stand for millions."""
    if not hasattr(node, "args"):
        return 1
    sizes = list(map(_most_terms, node.args))
    if node.operator.symbol in ("^", "**"):
        return min(sizes[0] ** int(node.args[1].token), 1e9)
    if node.operator.symbol in ("*", ":"):
        return min(sizes[0] * sizes[1] + sum(sizes) * (node.operator.symbol == "*"), 1e9)
    return sum(sizes)
