"""How many rows the choice of structure sees. Planning reads this, and must not import PyTorch."""

PILOT_ROWS = 20_000
MOST_SEARCH_ROWS = 100_000  # a term too faint to show in these is not worth a search of more
