"""Typed values with no I/O, which every other part shares."""
