"""An agent's logs. Each kind has one reader, which fills a ``Session`` with both its events and its text.

``sessions`` reads the files and runs the readers.
"""
