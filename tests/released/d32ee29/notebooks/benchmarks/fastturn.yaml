detectors: []
predictions:
  smart-turn: fastturn-smart-turn.jsonl
