source: demo
detectors: []
output: eot-output
