# turnlab rules, format 1
limits:
  - {metric: cutoff_rate, max: 0.01}
