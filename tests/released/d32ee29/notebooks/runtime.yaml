limit: 64
vad: null
options:
  vad: plugin
  turn_detection: audio
detector: smart-turn.csv
vary:
  min_delay:
  - 0.3
  - 0.5
  - 1.0
  - 2.0
  max_delay:
  - 2.5
  - 4.0
  unlikely_threshold:
  - 0.5
  - 0.9
max_cutoff: 0.2
policy_by: task
