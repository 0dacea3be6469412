"""The command line: one file per command group."""

import gc

# Importing makes many objects and no garbage, so collecting as often as usual only slows it.
gc.set_threshold(20_000)
