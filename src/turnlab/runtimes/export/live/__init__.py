"""The code that runs in the user's agent. ``render`` joins these modules into the exported file.

They import nothing of turnlab but each other, by name, so that those imports can simply be left out of
the file. They run on Python 3.10.
"""
