"""Sizes past which data are refused. docs/data.md lists them."""

MIN_ROWS = 10
MAX_ROWS = 20_000_000
MAX_LEVELS = 500
MAX_ENCODED_COLUMNS = 2_000
MAX_ENCODED_CELLS = 500_000_000
MAX_FILE_BYTES = 4 * 2**30
MAX_WORKBOOK_BYTES = 200 * 2**20
MAX_FILE_COLUMNS = 20_000
ONE_WAY = "two-way clustering is not supported. Give one column: the coarser, if one lies within the other"
