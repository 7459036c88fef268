# turnlab rules, format 1
baseline: ../batch/plain,timeout=2.0
no_regression:
  - {metric: cutoff_rate}
