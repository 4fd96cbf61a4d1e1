"""Numerical kit that knows nothing of any one method."""
