"""The generator of the demo corpus. Nothing here is public API; see data/README.md.

scripts ─▶ plan ─▶ render (with voices and speech) ─▶ labels ─▶ build
"""
