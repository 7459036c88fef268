detector: smart-turn.csv
cases: 1
limit: 32
slice_by:
- task
