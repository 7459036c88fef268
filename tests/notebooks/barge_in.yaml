limit: 64
vad: null
vary: {min_duration: [0.5, 1.0, 2.0], min_words: [0, 2, 4]}
today: {min_duration: 0.5}
