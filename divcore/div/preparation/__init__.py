"""Turns a specification into the plain rows that the generator fits."""
