"""Running a planned study: its workspace, locks, Snakemake as a child process, and the jobs it starts."""
