"""The CUDA path on a pretended card, whose tensors live on the host and refuse what a real one's would."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from divcore import DIV

CUDA = torch.device("cuda")


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = CUDA

    def __array__(self, *args, **kwargs):
        raise TypeError("A tensor on the card was read as an array.")

    numpy = __array__


def is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "cuda"))


class PretendedCard(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, leaves = getattr(function, "__name__", ""), tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        on_card = any(isinstance(tensor, OnCard) for tensor in tensors)
        if name in ("cpu", "to"):
            on_card = name == "to" and isinstance(tensors[-1], OnCard)
        elif name in ("__getitem__", "__setitem__") and isinstance(args[0], OnCard):
            assert name == "__getitem__" or not on_host(args[2]), "A host tensor was written to the card."
        else:
            assert not (on_card and any(map(on_host, tensors))), f"{name} mixes devices."
        if devices := [torch.device(leaf) for leaf in leaves if is_device(leaf)]:
            on_card = devices[0] == CUDA
            args, kwargs = tree_map(lambda leaf: "cpu" if is_device(leaf) else leaf, (args, kwargs))
        args, kwargs = tree_map(lambda leaf: as_kind(leaf, torch.Tensor), (args, kwargs or {}))
        result = function(*args, **kwargs)
        return tree_map(lambda part: as_kind(part, OnCard if on_card else torch.Tensor), result)


def as_kind(value, kind):
    return value.as_subclass(kind) if isinstance(value, torch.Tensor) else value


def on_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, OnCard) and value.ndim > 0


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setattr("divcore.queries.arguments.require_device", lambda device: None)
    return PretendedCard()


def test_the_pretended_card_catches_mistakes(card):
    with card:
        there = torch.ones(2, device="cuda")
        with pytest.raises(AssertionError, match="mixes devices"):
            there + torch.ones(2)
        with pytest.raises(TypeError, match="read as an array"):
            there.numpy()
        assert (there.cpu() + torch.ones(2)).tolist() == [2, 2]


def designs():
    z, h, a, e, *w = np.random.default_rng(0).standard_normal((7, 300))
    x = 2 * z * (h > 0) + h + a / 2
    yield "skewed", (np.exp((x + h + e) / 3), x, z, np.transpose(w), None, np.arange(300) // 3), [0, 1]
    levels = pd.Series(np.array(["a", "b", "c"])[np.digitize(2 * z + h, [-1, 1])])
    yield "levels", (1.0 * (x + e > 0), levels, z), ["a", "c"]


@pytest.mark.parametrize(("columns", "x"), [pytest.param(c, x, id=name) for name, c, x in designs()])
def test_every_tensor_is_on_the_right_device(card, columns, x, tmp_path):
    def answers(model):
        w = columns[3][:2] if len(columns) > 3 else None
        drawn = model.sample(x, draws=5), model.generate(columns[2][:2], w)[1]
        return np.r_[model.mean(x), model.standard_error("mean", x), drawn[0].ravel(), drawn[1]]

    with card:
        DIV(device="cuda", replicates=3).fit(*columns).save(tmp_path / "model")
        there = answers(DIV.load(tmp_path / "model", "cuda"))
    assert there == pytest.approx(answers(DIV(replicates=3).fit(*columns)), rel=1e-6)
