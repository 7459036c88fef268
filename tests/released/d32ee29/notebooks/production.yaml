limit: 6
detectors:
- smart-turn.csv
