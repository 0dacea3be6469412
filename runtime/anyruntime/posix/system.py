"""The user, the time zone and the allocator."""

import os


def release_freed_memory() -> None:
    """glibc keeps what each thread has freed, and after large downloads that is a lot."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def system_zone() -> str | None:
    """The IANA name of the machine's time zone, where it can be told."""
    _, found, name = os.path.realpath("/etc/localtime").partition("/zoneinfo/")
    return name if found else None


def umask() -> int:
    """It can only be read by setting it, so for that moment it is the strictest."""
    os.umask(mask := os.umask(0o077))
    return mask


def user_id() -> int:
    return os.getuid()


def login_name() -> str:
    try:
        import getpass

        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return str(os.getuid())
