# The plugin would run the case files in there, which hold real faults for the tests to find.
collect_ignore = ["data"]
