"""Checks, compares, traces and exports finished runs. Nothing here changes one."""
