"""The paper's illustration (section 3.3)."""

from divcore.scenarios.base import Array, Scenario
from divcore.scenarios.laws import softplus, uniform


class Illustration(Scenario):
    """Z ~ U(0, 3), X = softplus(Z + H + eX), Y = 0.5 softplus(2X + 2H + 4 eY)."""

    def instrument(self, normal: Array) -> Array:
        return uniform(normal, 0, 3)

    def treatment(self, z: Array, w: Array, h: Array, e: Array) -> Array:
        return softplus(z + h + e)

    def outcome(self, x: Array, w: Array, h: Array, e: Array) -> Array:
        return 0.5 * softplus(2 * x + 2 * h + 4 * e)
