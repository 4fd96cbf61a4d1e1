"""The linear control function."""

from divcore.methods.families.control_function import ControlFunction


class ControlLinear(ControlFunction):
    """Both stages are straight lines, so its slope is that of two-stage least squares."""

    name = "control_linear"
    accepts_weights = True

    def _degrees(self) -> tuple[int, int]:
        return 1, 1
