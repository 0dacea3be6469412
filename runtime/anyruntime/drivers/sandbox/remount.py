"""Puts covers back in a running sandbox: `python -I -S remount.py PID`, with the orders on stdin.

Only a process with one thread may enter a user namespace, so this is a program of its own.
"""

import ctypes
import fcntl
import marshal
import os
import sys
import tempfile

_OWNER_OF_NAMESPACE = 0xB701
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE = 1, 32, 4096, 16384
_NO_SUID_DEV_EXEC = 2 | 4 | 8

_libc = ctypes.CDLL(None, use_errno=True)


def check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def mount_read_only(source: bytes, path: bytes) -> None:
    check(_libc.mount(source, path, None, ctypes.c_ulong(_BIND | _RECURSIVE), None))
    flags = _BIND | _REMOUNT | _READ_ONLY | os.statvfs(path).f_flag & _NO_SUID_DEV_EXEC
    check(_libc.mount(None, path, None, ctypes.c_ulong(flags), None))


def main(pid: str) -> None:
    orders = marshal.load(sys.stdin.buffer)
    namespace = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    check(_libc.setns(fcntl.ioctl(namespace, _OWNER_OF_NAMESPACE), 0))
    # An import from here on would run code of the sandbox's, with the right to unmount.
    sys.meta_path.clear()
    check(_libc.setns(namespace, 0))
    for path, source, content in orders:
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            file.write(content)
            file.flush()
            mount_read_only(source or os.fsencode(file.name), path)


if __name__ == "__main__":
    main(sys.argv[1])
