# turnlab parameters, format 1
# turnlab run frontier -f params/frontier.yaml --out runs/frontier
corpus: demo
runtime: livekit # or pipecat, openai
today: 0.8 # seconds of silence; replace it with the setting that you run
# auto would leave tuned out, because the demo has only three voices. With your own calls, use auto.
detectors: [smart-turn, tuned, phrase]
cutoff_cost: 3 # seconds of waiting that a cutoff is worth
seed: 0
