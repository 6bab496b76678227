"""What adapters are built on. The built-in ones are in `conformance.adapters`."""
