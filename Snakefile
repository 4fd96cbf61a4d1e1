# `snakemake --cores 2` runs the study in config.yaml; `--configfile STUDY.yaml` runs another.
include: "workflow/Snakefile"


rule study:
    input:
        rules.all.input,
