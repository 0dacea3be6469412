"""Small parts of the standard library that WASI Python lacks, and that code takes for granted."""

import errno
import hashlib
import hmac
import os
from typing import NoReturn

_USER_ID = 1000


def _no_terminal(descriptor: int = 1) -> NoReturn:
    raise OSError(errno.ENOTTY, "a program has no terminal")


def _pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    """RFC 8018, section 5.2. Python has it only from OpenSSL."""
    keyed = hmac.new(password, digestmod=hash_name)
    length = keyed.digest_size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("iterations and dklen must be greater than 0")
    key = b""
    while len(key) < length:
        link, block = bytes(salt) + (len(key) // keyed.digest_size + 1).to_bytes(4), 0
        for _ in range(iterations):
            step = keyed.copy()
            step.update(link)
            link = step.digest()
            block ^= int.from_bytes(link)
        key += block.to_bytes(keyed.digest_size)
    return key[:length]


def boot() -> None:
    """The user is made up, so that a program learns nothing of the machine."""
    vars(os).update(
        dict.fromkeys(("getuid", "geteuid", "getgid", "getegid"), lambda: _USER_ID),
        getlogin=lambda: "user",
        getppid=lambda: 1,
        get_terminal_size=_no_terminal,
        register_at_fork=lambda **hooks: None,
    )
    vars(hashlib).update(pbkdf2_hmac=_pbkdf2_hmac)
