# turnlab rules, format 1
limits:
  - {metric: cutoff_rate, max: 0.9}
  - {metric: latency_p90, max: 2.5, by: language}
  - {metric: cutoff_rate, max: 0.9, use: estimate}
confidence: 0.9
baseline: ../batch/plain,timeout=2.0
no_regression:
  - {metric: latency_mean}
  - {metric: cutoff_rate, margin: 0.9}
