"""The ``tuned`` detector: a linear head on Whisper's frozen encoder, trained on the user's own pauses."""
