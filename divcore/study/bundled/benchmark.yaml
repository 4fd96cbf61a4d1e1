# Every applicable method on the designs of TabCF (arXiv:2605.05993) and on designs shaped like users' data.
# Each seed draws fresh rows. The report ends with a league table of error against fit time.
# `div_reference` takes minutes a fit, so it runs only with `--swap div=div_reference`.
name: benchmark
title: Error against fit time
seeds: 3
methods:
  [div, ols, 2sls, liml, ujive, control_linear, control_spline, imbens_newey, hsic_x, deep_gmm, deep_iv, ivqr, dive, engression]

datasets:
  tabcf:
    simulate: tabcf
    first_stage: [linear, quadratic]
    outcome: [log, sine, interaction]
  many_covariates: {experiment: stress, simulate: many_covariates, n: [2000, 10000]}
  varying_effect: {experiment: stress, simulate: varying_effect}
  small_sample: {experiment: stress, simulate: small_sample, n: [64, 200]}
  heavy_tails: {experiment: stress, simulate: heavy_tails}
  zeros: {experiment: stress, simulate: zeros}
  binary_outcome: {experiment: stress, simulate: binary_outcome}
  two_by_two: {experiment: stress, simulate: two_by_two}
  irrelevant_instrument: {experiment: stress, simulate: irrelevant_instrument}
