"""The parts that an exported file may have. ``assembly`` settles each test of one as it writes the file.

It knows two forms: ``if WITH_PART:``, with or without ``else``, and ``if WITH_PART and ...:``.
"""

#: The file follows each call itself. Otherwise the runtime decides alone, and the log has its own file.
WITH_CALL = True
#: It runs a detector.
WITH_DETECTOR = True
#: That detector is sent the call's words.
WITH_WORDS = True
#: A wait depends on the score by a curve.
WITH_CURVE = True
#: The runtime's own rule judges a turn model.
WITH_STOCK_RULE = True
#: There is a setting for each dialogue state.
WITH_STATES = True
#: The state can change during a call.
WITH_SWITCH = True
#: The states are kinds of question.
WITH_PROMPTS = True
