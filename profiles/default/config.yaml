# One failed fit does not stop the others.
keep-going: true
# divcore holds a lock that the system releases after a kill. Snakemake's own would have to be removed by hand.
nolock: true
# The store's keys decide what runs again, and it holds nothing incomplete.
ignore-incomplete: true
rerun-triggers: [mtime]
# The default scheduler starts a solver for every decision.
scheduler: greedy
