"""Finds an instrument value at which the confounder's effect on the treatment changes sign.

The treatment alone cannot show that, since its law is the same either way. The outcome can.
"""

import numpy as np
import torch
from torch import Tensor

from divcore.div.model.equation import Equation
from divcore.div.model.layers import Inputs, squash
from divcore.div.model.treatment import Flip

EVIDENCE = 15.0
CUTS = 200


def find_flip(equation: Equation, inputs: Inputs, noise: Tensor, outcome: Tensor) -> Flip | None:
    """The cut that most improves a flexible regression of the outcome, if it does so beyond doubt.

    A smooth effect passes through zero on its way, so only instruments that move the spread are searched.
    """
    layers = [layer for term in equation.terms if term.head == "scale" for layer in term.layers]
    columns = sorted({column for layer in layers if layer.source == "z" for column in layer.columns})
    if len(equation.axis.atoms) or not columns:
        return None
    treatment = equation.given(inputs).generate(noise[..., 0])[:, :1]
    treatment = squash((treatment - equation.axis.centre) / equation.axis.scale)
    units = torch.erf((treatment - treatment.new_tensor(np.linspace(-3, 3, 9))) / 0.8)
    curve = torch.cat([torch.ones_like(treatment), treatment, units], 1)
    steady = torch.cat([curve, *([inputs["w"][:, 0]] if "w" in inputs else []), outcome[:, None]], 1)
    signed = curve * noise[:, 0]
    best, flip = EVIDENCE, None
    for column in columns[:4]:
        gains, cuts = _gains(steady, signed, inputs["z"][:, 0, column])
        if len(cuts) and gains.max() > best:
            best, flip = float(gains.max()), Flip(column, float(cuts[gains.argmax()]))
    return flip


def _gains(steady: Tensor, signed: Tensor, instrument: Tensor) -> tuple[Tensor, Tensor]:
    """The log likelihood gained by negating `signed` below each cut. The target is `steady`'s last column."""
    cuts = instrument.quantile(instrument.new_tensor(np.linspace(0.05, 0.95, CUTS)), interpolation="higher")
    cuts = cuts[cuts > instrument.min()].unique()
    bins = torch.bucketize(instrument.contiguous(), cuts, right=True)
    crossed = torch.stack([signed[bins == i].T @ steady[bins == i] for i in range(len(cuts) + 1)]).cumsum(0)
    # Negating every row changes nothing, so the last entry is the fit without a flip.
    crossed = crossed[-1] - 2 * crossed
    ridge = 1e-3 * torch.eye(signed.shape[1] + steady.shape[1], device=steady.device)
    first, second = ((part.T @ part).expand(len(crossed), -1, -1) for part in (signed, steady))
    gram = torch.cat([torch.cat([first, crossed], 2), torch.cat([crossed.mT, second], 2)], 1) + ridge
    log_residual = torch.linalg.cholesky_ex(gram).L[:, -1, -1].log()
    return len(steady) * (log_residual[-1] - log_residual[:-1]), cuts
