"""Fit the part of a method that no seed affects. It is a fit like any other, under a step of its own."""

from divcore.steps.fit import build

__all__ = ["build"]
