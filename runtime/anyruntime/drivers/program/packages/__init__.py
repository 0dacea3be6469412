"""A program's PyPI packages: declared, resolved to a lock, cached, and served to the cage.

No package's code runs on the host. Wheels are only unpacked, and their files handed to the guest.
"""
