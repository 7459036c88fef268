# turnlab parameters, format 1
# turnlab run sweep -f params/sweep.yaml --out runs/sweep
corpus: demo
detectors: [smart-turn]
thresholds: [0.1, 0.3, 0.5, 0.7, 0.9]
delays: [0.2, 0.4, 0.6, 0.8, 1.0]
timeouts: [1.5, 3]
max_cutoff: 0.1
slice_by: [prompt, language, condition, length]
