# turnlab parameters, format 1
# turnlab run runtime -f params/runtime.yaml --out runs/runtime
corpus: demo
runtime: livekit
# Your setting today, a row of the frontier menu as {threshold, delay, timeout}, or an exported file.
options: {vad: builtin, turn_detection: vad, min_delay: 0.5}
stt: {lag: 0.2}
max_cutoff: 0.05
per: hold
confidence: 0.95
seed: 0
