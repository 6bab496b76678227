"""Reporters. They read stored results and nothing else."""
