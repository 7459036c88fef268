# turnlab parameters, format 1
corpus: 2026-03-01
detectors: [smart-turn, {detector: silero, threads: 1}]
options: {min_delay: 0.7, vad: plugin}
max_cutoff: 0.1
limit: 12
caller: null
private: true
note: "Zoë said: no"
