detectors:
- rms
limit: 4
