"""What users stored with an earlier release opens whole.

Each folder that is named after a commit is the record of one release, made by that release's own code and
never edited. ``python -m tests.released.record COMMIT`` adds one.

    examples/       a stored example of each format
    opened/         what the release itself read from each example
    SHA256SUMS      a hash of every other file
"""
