detectors: [phrase, smart-turn.csv]
today: 0.8
cutoff_cost: {reference_number: 30, default: 10}
