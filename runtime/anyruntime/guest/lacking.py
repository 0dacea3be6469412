"""Small parts of the standard library that WASI Python lacks, and that code takes for granted."""

import hashlib
import hmac
import os
import sys
from types import ModuleType
from typing import NamedTuple

from anyruntime.guest.launch import launch

_USER, _USER_ID = "user", 1000


class _Account(NamedTuple):
    """An entry of the password database."""

    pw_name: str
    pw_passwd: str
    pw_uid: int
    pw_gid: int
    pw_gecos: str
    pw_dir: str
    pw_shell: str


def _account(key: int | str) -> _Account:
    if key not in (_USER, _USER_ID):
        raise KeyError(f"no user {key!r}")
    return _Account(_USER, "x", _USER_ID, _USER_ID, "", launch.home, "/bin/sh")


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
        getlogin=lambda: _USER,
        getppid=lambda: 1,
        register_at_fork=lambda **hooks: None,
    )
    pwd = sys.modules["pwd"] = ModuleType("pwd")
    vars(pwd).update(getpwuid=_account, getpwnam=_account, getpwall=lambda: [_account(_USER)])
    vars(hashlib).update(pbkdf2_hmac=_pbkdf2_hmac)
