candidate:
  detector: smart-turn.csv
  threshold: 0.5
  delay: 0.5
  timeout: 2.0
limit: 24
