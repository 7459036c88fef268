# turnlab parameters, format 1
# turnlab run frontier -f params/frontier.yaml --out runs/frontier
corpus: demo
detectors: auto
today: 0.8 # seconds of silence; replace it with the setting that you run
max_cutoff: 0.05
per: hold
confidence: 0.95
seed: 0
