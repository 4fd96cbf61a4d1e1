rule train:
    """Fit the methods that take a seed, DIV among them. The seeds of a file start from a shared fit."""
    input:
        recipe=recipe("train"),
        data=made_by("simulate", "ingest", for_rule="train"),
        shared=made_by("train", for_rule="train"),
    output:
        models=directory(work("models/{job}")),
    log:
        work("logs/train/{job}.log"),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("train", "mem_mb"),
        runtime=growing("train", "runtime"),
        gpu=planned("train", "gpu"),
    params:
        command=command,
        action=action,
    shell:
        SHELL


rule sample:
    """Answer the study's questions from trained models, and score the answers where the truth is known."""
    input:
        recipe=recipe("sample"),
        data=made_by("simulate", "ingest", for_rule="sample"),
        models=made_by("train", for_rule="sample"),
        tests=files("sample"),
    output:
        estimates=directory(work("estimates/{job}")),
    log:
        work("logs/sample/{job}.log"),
    localrule: "sample" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("sample", "mem_mb"),
        runtime=growing("sample", "runtime"),
    params:
        command=command,
        action=action,
    shell:
        SHELL


rule baseline:
    """Fit and query the methods that draw no random numbers."""
    input:
        recipe=recipe("baseline"),
        data=made_by("simulate", "ingest", for_rule="baseline"),
        shared=made_by("train", "baseline", for_rule="baseline"),
        tests=files("baseline"),
    output:
        estimates=directory(work("baselines/{job}")),
    log:
        work("logs/baseline/{job}.log"),
    localrule: "baseline" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("baseline", "mem_mb"),
        runtime=growing("baseline", "runtime"),
    params:
        command=command,
        action=action,
    shell:
        SHELL
