"""Transformations from program to program."""
