runs:
- stored
