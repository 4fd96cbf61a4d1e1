rule simulate:
    """Draw data sets, and diagnose their instruments."""
    input:
        recipe=recipe("simulate"),
    output:
        data=directory(work("simulated/{job}")),
    log:
        work("logs/simulate/{job}.log"),
    localrule: "simulate" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("simulate", "mem_mb"),
        runtime=growing("simulate", "runtime"),
    params:
        command=command,
        action=action,
    shell:
        SHELL


rule ingest:
    """Read files by their columns' roles, which planning has done once, and diagnose their instruments."""
    input:
        recipe=recipe("ingest"),
        files=files("ingest"),
        shared=made_by("ingest", for_rule="ingest"),
    output:
        data=directory(work("ingested/{job}")),
    log:
        work("logs/ingest/{job}.log"),
    localrule: "ingest" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("ingest", "mem_mb"),
        runtime=growing("ingest", "runtime"),
    params:
        command=command,
        action=action,
    shell:
        SHELL
