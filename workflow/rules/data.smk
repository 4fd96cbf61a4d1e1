rule simulate:
    """Draw data sets, and diagnose their instruments."""
    input:
        planned("simulate", "needs"),
    output:
        "done/simulate/{job}",
    log:
        "logs/simulate/{job}.log",
    localrule: "simulate" in LOCAL_RULES
    resources:
        mem_mb=growing("simulate", "mem_mb"),
        runtime=growing("simulate", "runtime"),
    shell:
        STEP


rule ingest:
    """Diagnose the instruments of files, which planning has fetched, read and checked."""
    input:
        planned("ingest", "needs"),
    output:
        "done/ingest/{job}",
    log:
        "logs/ingest/{job}.log",
    localrule: "ingest" in LOCAL_RULES
    resources:
        mem_mb=growing("ingest", "mem_mb"),
        runtime=growing("ingest", "runtime"),
    shell:
        STEP
