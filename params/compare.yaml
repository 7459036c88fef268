# turnlab parameters, format 1
# turnlab run compare -f params/compare.yaml --out runs/compare
# To compare two finished runs, or the calls from before and after a change, give each side its folder instead.
corpus: demo
baseline: {detector: silence, timeout: 1.0}
candidate: {detector: smart-turn, threshold: 0.5, delay: 0.5, timeout: 2.0}
