detectors: smart-turn.csv
thresholds: [0.3, 0.5, 0.9]
delays: [0.4, 0.8]
timeouts: [2]
slice_by: [prompt]
