"""The driver for a Python program in the cage."""
