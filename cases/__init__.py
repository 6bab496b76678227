"""The built-in case files, one folder to a suite."""
