# turnlab parameters, format 1
# turnlab run cancellation -f params/studies/cancellation.yaml --out runs/cancellation
corpus: demo
runtime: livekit
setting: {min_delay: 0.7}
# Stage latencies come from latencies, or else from logs, or else are assumed.
# logs: path/to/logs
# latencies: {transcription: 0.3, thinking: 0.5, synthesis: 0.2, playback: 0.1}
speculation: thinking
seed: 0
