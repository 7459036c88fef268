"""The thin library: tables in, tables out. It reads no file, runs no model and draws nothing.

To check a figure, read these in order. Each module starts with its definitions.

- ``pauses`` and ``scored_pauses``: the two input tables.
- ``policies``: rules for when to answer.
- ``outcomes``: what a policy does in each pause. ``commits`` does the same for a replay or a log.
- ``metrics``, ``bootstrap`` and ``summary``: rates and latencies, and their intervals.
- ``sweep``, ``grid``, ``separable`` and ``frontier``: every policy at once, and the best of them.
- ``slices``, ``failures`` and ``diagnostics``: where a policy fails and why, and how good its scores are.
- ``comparison``, ``paired``, ``unpaired`` and ``planning``: differences, and the calls that they take.
- ``hidden_holds`` and ``truncation``: the correction for calls that a bot answered.

The rest choose a setting for new callers. docs/method.md explains them together.

- ``costs`` and ``counts``: what a turn costs, and each caller's totals.
- ``pause_model``, ``states``, ``pricing`` and ``families``: proposing policies at each price of a cutoff.
- ``folds``, ``candidates`` and ``gains``: cross-validating them over callers.
- ``guarantee`` and ``choice``: an upper confidence bound on the one that is chosen.
"""
