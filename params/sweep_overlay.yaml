# turnlab parameters, format 1
# turnlab run sweep_overlay -f params/sweep_overlay.yaml --out runs/overlay
runs: [] # folders of sweep runs, or of a batch of them, such as [runs/sweep-conditions]
max_cutoff: 0.1
