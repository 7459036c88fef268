"""Detectors behind HTTP: the client and the server. docs/detectors.md gives the protocol."""
