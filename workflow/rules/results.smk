rule compare:
    """Pool the estimates into tables."""
    input:
        recipe=recipe("compare", STUDY.name),
        estimates=made_by("sample", "baseline", for_rule="compare"),
        diagnostics=made_by("simulate", "ingest", "train", for_rule="compare"),
    output:
        tables=report(
            directory(work("tables")),
            patterns=["{name}.csv"],
            caption="../report/table.rst",
            category="Tables",
            labels={"table": "{name}"},
        ),
    log:
        work(f"logs/compare/{STUDY.name}.log"),
    localrule: "compare" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("compare", "mem_mb"),
        runtime=growing("compare", "runtime"),
    params:
        command=command,
        action=action,
        captions=Captions(HOST.workspace),
    shell:
        SHELL


rule report:
    """Draw the figures and write report.html."""
    input:
        recipe=recipe("report", STUDY.name),
        tables=made_by("compare", for_rule="report"),
    output:
        figures=report(
            directory(work("figures")),
            patterns=["{name}.png"],
            caption="../report/figure.rst",
            category="Figures",
            labels={"figure": "{name}"},
        ),
        page=report(work("report.html"), caption="../report/page.rst", category="Findings"),
    log:
        work(f"logs/report/{STUDY.name}.log"),
    localrule: "report" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("report", "mem_mb"),
        runtime=growing("report", "runtime"),
    params:
        command=command,
        action=action,
        captions=Captions(HOST.workspace),
    shell:
        SHELL


rule seal:
    """Publish the run folder, with its manifest."""
    input:
        recipe=recipe("seal", STUDY.name),
        guard=unless_finished,
        tables=made_by("compare", for_rule="seal"),
        report=made_by("report", for_rule="seal"),
        repaired=made_by("simulate", "ingest", "train", "baseline", "sample", for_rule="seal"),
    output:
        manifest=update(STUDY.manifest),
    log:
        work(f"logs/seal/{STUDY.name}.log"),
    localrule: "seal" in STUDY.local_rules
    conda:
        ENVIRONMENT
    resources:
        mem_mb=growing("seal", "mem_mb"),
        runtime=growing("seal", "runtime"),
    params:
        command=command,
        action=action,
    shell:
        SHELL


rule verify:
    """In place of `seal` when a finished run is forced: check what was recomputed against its manifest."""
    input:
        recipe=recipe("seal", STUDY.name),
        tables=rules.compare.output,
        report=rules.report.output,
    output:
        work(VERIFICATION),
    log:
        work(f"logs/verify/{STUDY.name}.log"),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        command=command,
    shell:
        "{params.command} {input.recipe:q} verify {output:q} > {log:q} 2>&1"
