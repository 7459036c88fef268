# turnlab parameters, format 1
# turnlab run profile -f params/studies/profile.yaml --out runs/profile
corpus: demo
detectors:
  - smart-turn
  - phrase
  - {detector: silero, device: cpu, threads: 1}
requests: 100
cuts: 5
seed: 0
