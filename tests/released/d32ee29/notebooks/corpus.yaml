call_id: demo-002
vad: rms
limit: 4
