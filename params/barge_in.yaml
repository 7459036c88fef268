# turnlab parameters, format 1
# turnlab run barge_in -f params/barge_in.yaml --out runs/barge_in
corpus: demo
runtime: livekit
today: {min_duration: 0.5, min_words: 0} # or a row's file from frontier
false_cost: 3 # seconds of talking over a real interruption that a false one is worth
seed: 0
