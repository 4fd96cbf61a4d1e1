"""Limited-information maximum likelihood (Anderson and Rubin 1949)."""

import numpy as np
from scipy import linalg

from divcore.data.sample import Sample
from divcore.diagnostics.adjustment import Projection, row_weights
from divcore.methods.two_stage import TwoStageLeastSquares
from divcore.numerics.design import Design


class LIML(TwoStageLeastSquares):
    """The k-class estimator, whose instrument is X - k M X, where M takes out Z and W.

    k is the least ratio of the squared residuals of Y - X b given W to those given Z and W. It is 1, and LIML
    is 2SLS, with as many instruments as treatments. Many instruments do not pull it toward OLS, unless the
    noise differs with their leverage.
    """

    name = "liml"

    def _instrumented(self, design: Design, sample: Sample) -> list[np.ndarray]:
        weights, both = row_weights(sample), np.hstack([design.x, design.y])
        given_w = Projection(design.w, weights).residuals(both)
        given_all = Projection(np.hstack([design.w, design.z]), weights).residuals(both)
        total, left = (part.T @ (part * weights[:, None]) for part in (given_w, given_all))
        width, stand_ins = design.x.shape[1], []
        for outcome in range(width, both.shape[1]):
            own = np.ix_(*[[*range(width), outcome]] * 2)
            try:
                # This way round, treatments whose residuals are collinear do no harm.
                k = 1 / linalg.eigh(left[own], total[own], eigvals_only=True)[-1]
            except linalg.LinAlgError:  # an outcome without noise, which every k fits alike
                k = 1.0
            stand_ins.append(design.x - k * given_all[:, :width])
        return stand_ins
