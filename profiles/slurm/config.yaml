executor: slurm
jobs: 100
# A cancelled or timed-out job is submitted again, with twice the time and memory.
retries: 2
latency-wait: 60
# With sacct, Snakemake waits forever on a cluster without accounting and never notices a cancelled job.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
local-cores: 2
