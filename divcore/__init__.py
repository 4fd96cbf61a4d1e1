"""The Distributional Instrumental Variable method."""

from typing import TYPE_CHECKING, Any

from divcore.errors import ExtrapolationWarning, FitError, InputError, NotIdentifiedWarning

if TYPE_CHECKING:
    from divcore.methods.div import DIV
    from divcore.report.rests_on import rests_on

__all__ = ["DIV", "ExtrapolationWarning", "FitError", "InputError", "NotIdentifiedWarning", "rests_on"]


def __getattr__(name: str) -> Any:
    # Imported on demand, so that `divcore --help` does not wait for pandas.
    if name == "DIV":
        from divcore.methods.div import DIV

        return DIV
    if name == "rests_on":
        from divcore.report.rests_on import rests_on

        return rests_on
    raise AttributeError(f"module 'divcore' has no attribute {name!r}")
