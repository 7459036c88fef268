detectors:
- smart-turn.csv
cutoff_cost:
  reference_number: 30
  default: 10
limit: 64
max_cutoff: 0.2
