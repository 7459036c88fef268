"""Developers' tools. They run from the checkout, and are not installed."""
