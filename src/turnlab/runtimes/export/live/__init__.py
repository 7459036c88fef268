"""The code that runs in the user's agent. ``assembly`` writes the parts that a setting needs into its file.

These modules import nothing of turnlab but each other, by name, so that those imports can simply be left
out of the file. They run on Python 3.10.
"""
