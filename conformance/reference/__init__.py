"""The reference engine: runs a program in NumPy, with an error bound on every element."""
