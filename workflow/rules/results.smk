rule compare:
    """Pool the estimates into tables."""
    input:
        planned("compare", "needs"),
    output:
        "done/compare/{job}",
    log:
        "logs/compare/{job}.log",
    localrule: "compare" in LOCAL_RULES
    resources:
        mem_mb=growing("compare", "mem_mb"),
        runtime=growing("compare", "runtime"),
    shell:
        STEP


rule report:
    """Draw the figures and write report.html."""
    input:
        planned("report", "needs"),
    output:
        "done/report/{job}",
    log:
        "logs/report/{job}.log",
    localrule: "report" in LOCAL_RULES
    resources:
        mem_mb=growing("report", "mem_mb"),
        runtime=growing("report", "runtime"),
    shell:
        STEP


rule seal:
    """Publish the run folder with its manifest."""
    input:
        planned("seal", "needs"),
    output:
        "done/seal/{job}",
    log:
        "logs/seal/{job}.log",
    localrule: "seal" in LOCAL_RULES
    resources:
        mem_mb=growing("seal", "mem_mb"),
        runtime=growing("seal", "runtime"),
    shell:
        STEP
