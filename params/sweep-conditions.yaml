# turnlab batch, format 1
# turnlab batch params/sweep-conditions.yaml --out runs/sweep-conditions
# Each detector on each line condition, and then all their frontiers in one figure.
runs:
  - notebook: sweep
    parameters:
      corpus: demo
      delays: [0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2]
      timeouts: [1.0, 1.5, 2.0, 2.5, 3.0]
    matrix:
      detectors: [smart-turn, phrase]
      condition: [clean, telephone]
then:
  - notebook: sweep_overlay
    parameters:
      runs: ["{out}"]
