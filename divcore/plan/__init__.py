"""From a study to keyed tasks, and from the tasks still missing to Snakemake's jobs."""
