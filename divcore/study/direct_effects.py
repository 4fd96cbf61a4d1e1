"""Which data can be asked about placebos and a direct effect, and which refits those questions take."""

from collections.abc import Iterable, Sequence

from divcore.data.shape import Shape
from divcore.errors import InputError

MAX_DIRECT_EFFECTS = 41
MAX_PLACEBOS = 20


def refusal(shape: Shape) -> str | None:
    """Why a direct effect, which is an amount for each unit of the instrument, cannot be examined."""
    if len(shape.instruments) > 1:
        return "there are several instruments, and no single unit to count it in"
    if shape.instrument_width > 1:
        return "the instrument's levels have no numeric meaning"
    if max(shape.treatment_width, shape.treatment_terms) > 1:
        return "one instrument cannot show how it would change several treatments or levels"
    return None


def refittable(shape: Shape) -> bool:
    """Less a direct effect, an outcome with a few levels would be another kind of thing."""
    return not refusal(shape) and set(shape.outcomes) <= {"continuous", "count"}


def require_direct_effect(shape: Shape) -> None:
    if reason := refusal(shape):
        raise InputError(
            f"a direct effect cannot be examined: {reason}. Leave it out, or use one numeric or two-level "
            "instrument and treatment."
        )


def placebo_formula(formula: str, placebo: str) -> str:
    return f"`{placebo}` ~{formula.partition('~')[2]}"


def require_own_placebos(placebos: Sequence[str], columns: Sequence[Iterable[str]]) -> None:
    """`columns` has the outcomes, treatments, instruments and covariates."""
    for role, names in zip(
        ("an outcome", "a treatment", "an instrument", "a covariate"), columns, strict=True
    ):
        if shared := [name for name in placebos if name.casefold() in map(str.casefold, names)]:
            raise InputError(
                f"the placebo {shared[0]!r} is also {role}. A placebo is a further column that the treatment "
                "cannot affect: name another, or leave it out."
            )
