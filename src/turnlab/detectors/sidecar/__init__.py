"""Detectors behind HTTP: the client and the server. docs/sidecar.md gives the protocol."""
