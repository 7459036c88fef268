limit: 16
vad: null
vary: {min_delay: [0.5, 1.0]}
logs: demo
schedules: 300
