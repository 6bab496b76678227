"""Running cases on targets, each in a worker process."""
