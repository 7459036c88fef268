limit: 64
runtime: livekit
vad: null
model_lag: 0.01
detectors: phrase
today: 0.8
by: task
