"""Timings and measurements, behind ``make bench``. Run one with ``python -m perf.NAME``."""
