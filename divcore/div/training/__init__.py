"""The energy score, its optimiser, and the rows that each equation is trained on."""
