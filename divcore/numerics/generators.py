"""The noise-fed networks and the energy score of the authors' R packages, in plain PyTorch."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from divcore.seeds import derive_seed

ROWS_A_PASS = 16_384


def block_network(inputs: int, outputs: int, blocks: int, width: int, rng: torch.Generator) -> nn.Sequential:
    """`blocks` of linear, ELU and batch norm, then a linear output. With no blocks it is linear."""
    layers: list[nn.Module] = []
    for size in [inputs, *[width] * (blocks - 1)][:blocks]:
        layers += [_linear(size, width, rng), nn.ELU(), nn.BatchNorm1d(width, device=rng.device)]
    return nn.Sequential(*layers, _linear(width if blocks else inputs, outputs, rng))


def energy_loss(observed: Tensor, first: Tensor, second: Tensor, beta: float) -> Tensor:
    """E|U - U^|^beta - E|U^ - U^'|^beta / 2, from two independent draws a row."""

    def distance(a: Tensor, b: Tensor) -> Tensor:
        norm = torch.linalg.vector_norm(a - b, dim=1)
        # For beta < 1 the power's slope is infinite at zero.
        return (norm if beta == 1 else norm.clamp_min(1e-12) ** beta).mean()

    return (distance(observed, first) + distance(observed, second) - distance(first, second)) / 2


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy() for name, value in network.state_dict().items()}


@torch.no_grad()
def generate(weights: Mapping[str, np.ndarray], inputs: np.ndarray, seed: int, device: str) -> np.ndarray:
    """Run a saved `block_network` on (points, draws, width) inputs and fresh noise.

    Every point gets the same noise, in pairs of opposite sign, which steadies means and contrasts.
    """
    points, draws, width = inputs.shape
    names = sorted(weights, key=lambda name: int(name.split(".")[0]))
    matrices = [weights[name] for name in names if weights[name].ndim == 2]
    (hidden, fan_in), outputs = matrices[0].shape, len(matrices[-1])
    network = block_network(fan_in, outputs, len(matrices) - 1, hidden, torch.Generator(device))
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.eval()
    half = np.random.default_rng(derive_seed(seed, "draws")).normal(size=((draws + 1) // 2, fan_in - width))
    noise = np.concatenate([half, -half])[:draws]
    result = np.empty((points, draws, outputs))
    for point in range(points):
        rows = torch.tensor(np.hstack([inputs[point], noise]), dtype=torch.float32, device=device)
        result[point] = torch.cat([network(part) for part in rows.split(ROWS_A_PASS)]).cpu().numpy()
    return result


def _linear(inputs: int, outputs: int, rng: torch.Generator) -> nn.Module:
    """PyTorch's default initialisation, drawn from `rng` and not from the global generator."""
    layer = nn.utils.skip_init(nn.Linear, inputs, outputs, device=rng.device)
    for parameter in layer.parameters():
        nn.init.uniform_(parameter, -1 / math.sqrt(inputs), 1 / math.sqrt(inputs), generator=rng)
    return layer
