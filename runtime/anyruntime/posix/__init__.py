"""Every POSIX-only call, so that a port has one folder to replace."""
