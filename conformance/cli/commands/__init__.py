"""One module to a command. Each has `add_parser(commands)`, which sets `execute` to a function
that gives the exit status. None imports anything heavy until it runs.
"""
