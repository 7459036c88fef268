limit: 24
detectors: [../smart-turn.csv]
