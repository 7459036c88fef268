# turnlab parameters, format 1
# turnlab run learning -f params/studies/learning.yaml --out runs/learning
corpus: demo
detectors: smart-turn
seed: 0
