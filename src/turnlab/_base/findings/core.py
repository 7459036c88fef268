"""Remarks about sweeps and slices."""

from turnlab._base.findings import finding


@finding("note")
def no_such_slice(column: str) -> str:
    return f"These calls have no column called {column} to slice by."


@finding("note")
def one_slice(column: str, value: str) -> str:
    return f"There is nothing to compare by {column}: it is {value} in every pause."
