"""The constants that the exported code shares with the replay."""

#: One step of the VAD, in seconds.
WINDOW = 0.032
#: For the detector, a turn begins with speech that follows at least this many seconds of silence.
TURN_GAP = 2.5
