"""Bounded arithmetic: how an error bound passes through each kind of primitive."""
