"""The built-in adapters, one module to a framework."""
