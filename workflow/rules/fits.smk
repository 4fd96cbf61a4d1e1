rule train:
    """Fit the methods that take a seed, DIV among them."""
    input:
        planned("train", "needs"),
    output:
        "done/train/{job}",
    log:
        "logs/train/{job}.log",
    resources:
        mem_mb=growing("train", "mem_mb"),
        runtime=growing("train", "runtime"),
        gpu=planned("train", "gpu"),
    shell:
        STEP


rule sample:
    """Answer the study's questions from trained models, and score the answers where the truth is known."""
    input:
        planned("sample", "needs"),
    output:
        "done/sample/{job}",
    log:
        "logs/sample/{job}.log",
    localrule: "sample" in LOCAL_RULES
    resources:
        mem_mb=growing("sample", "mem_mb"),
        runtime=growing("sample", "runtime"),
    shell:
        STEP


rule baseline:
    """Fit and query the methods that draw no random numbers."""
    input:
        planned("baseline", "needs"),
    output:
        "done/baseline/{job}",
    log:
        "logs/baseline/{job}.log",
    localrule: "baseline" in LOCAL_RULES
    resources:
        mem_mb=growing("baseline", "mem_mb"),
        runtime=growing("baseline", "runtime"),
    shell:
        STEP
