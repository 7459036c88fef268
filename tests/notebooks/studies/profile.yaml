detectors: [phrase]
limit: 6
requests: 10
cuts: 3
