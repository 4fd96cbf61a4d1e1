"""From the tables of a run to its figures, its HTML page and its terminal summary."""
