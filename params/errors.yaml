# turnlab parameters, format 1
# turnlab run errors -f params/errors.yaml --out runs/errors
corpus: demo
detector: smart-turn
threshold: 0.5
delay: 0.5
timeout: 2.0
slice_by: [prompt, task, language, condition, length]
