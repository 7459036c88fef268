"""A setting as a file that its runtime loads."""
