import os
import sys

# `python -m` looks for modules in the current folder first, where an agent may have written some.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from anyconsole.cli.main import main

main()
