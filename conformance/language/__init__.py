"""The case language: a small subset of Python, which is read and never executed."""
