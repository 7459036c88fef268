"""A reader for each kind of log. Each fills a ``Session`` from its records."""
