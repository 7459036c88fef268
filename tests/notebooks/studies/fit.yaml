limit: 64
features: [timing, words]
folds: 3
barge_in: true
detectors: [../smart-turn.csv]
max_cutoff: 0.1
