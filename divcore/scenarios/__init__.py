"""Simulated designs whose interventional distribution is known."""
