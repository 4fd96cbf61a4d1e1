"""Readers that turn a file into the cells of the wanted columns."""
