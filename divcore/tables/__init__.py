"""From the estimates of a study to the CSV and LaTeX tables of its run folder."""
