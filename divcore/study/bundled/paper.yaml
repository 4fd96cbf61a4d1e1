# Every experiment of Holovchak, Saengkyongam, Meinshausen and Shen (arXiv:2502.07641), on the authors' own
# files where they exist. docs/paper.md explains it. The verdicts find each data set by its name here.
name: paper
title: Does the DIV paper replicate?
seeds: 10
methods: [div, control_linear, control_spline, hsic_x, deep_gmm, deep_iv]

datasets:
  illustration:
    <<: &roles {outcome: Y, treatment: X, instrument: Z}
    experiment: illustration
    public: div-paper/sec3.3/train_Zcont_g_softplus_f_softplus.csv
    truth: {simulate: illustration}
    methods: [div]
    questions: {levels: [0.1, 0.5, 0.9]}

  linear_binary_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zbin_g_lin_f_lin.csv
    test: div-paper/sec5.1/test_Zbin_g_lin_f_lin.csv
    truth: {simulate: mean_design, outcome: linear, instrument: binary}
  linear_continuous_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zcont_g_lin_f_lin.csv
    test: div-paper/sec5.1/test_Zcont_g_lin_f_lin.csv
    truth: {simulate: mean_design, outcome: linear, instrument: continuous}
  log_binary_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zbin_g_lin_f_log_case.csv
    test: div-paper/sec5.1/test_Zbin_g_lin_f_log_case.csv
    truth: {simulate: mean_design, outcome: log, instrument: binary}
  log_continuous_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zcont_g_lin_f_log_case.csv
    test: div-paper/sec5.1/test_Zcont_g_lin_f_log_case.csv
    truth: {simulate: mean_design, outcome: log, instrument: continuous}
  sine_binary_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zbin_g_lin_f_sin_lin.csv
    test: div-paper/sec5.1/test_Zbin_g_lin_f_sin_lin.csv
    truth: {simulate: mean_design, outcome: sine, instrument: binary}
  sine_continuous_z:
    <<: *roles
    experiment: means
    public: div-paper/sec5.1/train_Zcont_g_lin_f_sin_lin.csv
    test: div-paper/sec5.1/test_Zcont_g_lin_f_sin_lin.csv
    truth: {simulate: mean_design, outcome: sine, instrument: continuous}
  weak_alpha_0:
    <<: *roles
    experiment: weak_instrument
    public: div-paper/sec5.4/train_Zcont_g_fct_f_softplusalpha0.csv
    test: div-paper/sec5.4/test_Zcont_g_fct_f_softplusalpha0.csv
    truth: {simulate: weak_instrument, alpha: 0}
  weak_alpha_1:
    <<: *roles
    experiment: weak_instrument
    public: div-paper/sec5.4/train_Zcont_g_fct_f_softplusalpha1.csv
    test: div-paper/sec5.4/test_Zcont_g_fct_f_softplusalpha1.csv
    truth: {simulate: weak_instrument, alpha: 1}
  weak_alpha_5:
    <<: *roles
    experiment: weak_instrument
    public: div-paper/sec5.4/train_Zcont_g_fct_f_softplusalpha5.csv
    test: div-paper/sec5.4/test_Zcont_g_fct_f_softplusalpha5.csv
    truth: {simulate: weak_instrument, alpha: 5}

  quantile_effects:
    simulate: quantile_effects
    n: 1000
    scenario: [1, 2]
    questions:
      levels: &levels [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99]
    methods:
      div:
      dive:
      # The authors' grid. It rules out negative effects, which helps in the tails.
      ivqr: {levels: *levels, bounds: [0, 15], points: 100, refinements: 0}

  two_treatments_1000: &two_treatments
    experiment: two_treatments
    public: div-paper/sec5.3/train_Zbin_g_mult_g_log_f_lin1000.csv
    outcome: Y
    treatment: [X1, X2]
    instrument: Z
    truth: {simulate: two_treatments}
    methods: &linear
      div: {linear: true}
      hsic_x: {linear: true}
  two_treatments_10000:
    <<: *two_treatments
    public: div-paper/sec5.3/train_Zbin_g_mult_g_log_f_lin10000.csv
  # Each file above is one draw, and the second coefficient is noisy, so methods are also judged on fresh data.
  two_treatments_fresh:
    experiment: two_treatments
    simulate: two_treatments
    n: [1000, 10000]
    methods: *linear

  colonial_origins:
    public: maketable4.dta
    rows: {baseco: 1}
    outcome: logpgp95
    treatment: avexpr
    instrument: logem4
    methods: [div, 2sls, ols]

  single_cell:
    experiment: single_cell
    public: div-paper/sec6.2/dataset_rpe1.csv
    optional: true
    test: [div-paper/sec6.2/test_single_cell.csv, div-paper/sec6.2/single_cell_test_envs.csv]
    outcome: ENSG00000173812
    treatment: [
      ENSG00000187514, ENSG00000075624, ENSG00000147604,
      ENSG00000110700, ENSG00000172757, ENSG00000133112,
      ENSG00000067225, ENSG00000108518, ENSG00000125691]
    instrument: interventions
    rows:
      interventions: [
        non-targeting,
        ENSG00000187514, ENSG00000075624, ENSG00000147604,
        ENSG00000110700, ENSG00000172757, ENSG00000133112,
        ENSG00000067225, ENSG00000108518, ENSG00000125691]
    methods:
      div:
      control_linear:
      control_spline: {residual_degrees: 5}
      hsic_x:
      deep_gmm:
      deep_iv:
      engression:
