limit: 32
vad: null
vary:
  min_duration:
  - 0.5
  - 2.0
  min_words:
  - 0
  - 4
max_false: 0.3
