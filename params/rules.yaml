# turnlab rules, format 1
# turnlab gate runs/frontier --rules params/rules.yaml
limits:
  - {metric: cutoff_rate, max: 0.06}
  # If your calls have a task column:
  # - {metric: cutoff_rate, max: 0.10, by: task, use: estimate}
  - {metric: latency_p90, max: 3.0}
