"""The two promises to users of earlier releases, as tests: their programs run, and their files open.

Each folder that is named after a commit is the record of one release, made by that release's own code and
never edited. ``python -m tests.released.record COMMIT`` adds one.

    surface.json    public names, notebook helpers, notebook parameters and flags
    notebooks/      its notebooks, each with small parameters
    examples/       a stored example of each format
    opened/         what the release itself read from each example
    SHA256SUMS      a hash of every other file
"""
