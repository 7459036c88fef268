"""The constants that a live call shares with the labels and the replay."""

#: One step of the voice activity detector (VAD), in seconds.
WINDOW = 0.032
#: For the detector, a turn begins with speech that follows at least this many seconds of silence.
TURN_GAP = 2.5
#: A caller who goes on within this many seconds of the start of a bot's reply was cut off by it.
CUT_OFF = 1.0
