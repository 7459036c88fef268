# turnlab parameters, format 1
# turnlab run production -f params/production.yaml --out runs/production
corpus: demo
detectors: [smart-turn]
