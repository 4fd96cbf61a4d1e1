# yaml-language-server: $schema=workflow/schemas/study.schema.json
# The default study. It needs no network. docs/studies.md explains every key.
name: default
title: DIV on simulated designs and on 401(k) savings
seeds: 2
methods: [div, ols, 2sls, control_linear, control_spline]

datasets:
  illustration:
    simulate: illustration
    n: 10000

  sine:
    simulate: mean_design
    n: 10000
    outcome: sine
    instrument: [binary, continuous]  # a list sweeps that setting

  weak:
    simulate: weak_instrument
    n: 10000
    alpha: [0, 1, 5]  # at 0 the instrument moves only the treatment's spread

  # Abadie (2003), from the 1991 SIPP: 401(k) participation and net financial assets, in thousands of dollars.
  401k:
    public: 401ksubs.csv
    outcome: nettfa
    treatment: p401k
    instrument: e401k
    covariates: [inc, age, marr, fsize]
    methods:
      div: {replicates: 10}  # bootstrap replicates a seed, for intervals
      ols:
      2sls:
      control_linear:
      control_spline:
