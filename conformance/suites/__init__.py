"""Where cases come from: case files and the built-in suites."""
