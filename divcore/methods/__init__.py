"""Estimators behind one interface, `divcore.methods.base.Method`."""
