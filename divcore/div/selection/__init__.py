"""Which structures are tried for an equation, and their weights."""
