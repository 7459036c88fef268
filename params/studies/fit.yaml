# turnlab parameters, format 1
# turnlab run fit -f params/studies/fit.yaml --out runs/fit
corpus: demo
kinds: [linear, recurrent]
barge_in: true
max_cutoff: 0.05
seed: 0
