"""The judge: is a difference a bug, a convention or rounding?"""
