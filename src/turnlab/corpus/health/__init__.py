"""The health check: what is wrong with a call's recording. docs/calls.md lists the problems.

``call_audio`` measures what is known of a call. ``channels``, ``timing`` and ``recorder`` judge each call by
itself, ``sides`` and ``copies`` judge it against the others, and ``check`` runs them all.
"""
