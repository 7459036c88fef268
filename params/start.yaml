# turnlab parameters, format 1
# turnlab run start -f params/start.yaml --out runs/start
corpus: demo
detector: auto
