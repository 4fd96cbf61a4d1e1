"""The control function with natural cubic splines."""

from dataclasses import dataclass

from divcore.methods.families.control_function import ControlFunction
from divcore.queries.arguments import require_positive


class ControlSpline(ControlFunction):
    """The control function with splines in Z and X, as the DIV paper uses it."""

    name = "control_spline"

    @dataclass(frozen=True)
    class Settings:
        degrees: int = 5
        residual_degrees: int = 1

        def __post_init__(self) -> None:
            require_positive(self, "degrees", "residual_degrees")

    def _degrees(self) -> tuple[int, int]:
        return self.settings.degrees, self.settings.residual_degrees
