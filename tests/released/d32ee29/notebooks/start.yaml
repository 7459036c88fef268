detector: smart-turn.csv
limit: 24
