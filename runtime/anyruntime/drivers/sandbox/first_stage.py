"""The first process in the sandbox: `python -I -S -c SOURCE CHANNEL ORDERS`.

It makes unbound sockets, hands them out over CHANNEL, and becomes the command. The host owns the
user namespace, so it may bind them to low ports, and nothing inside needs a capability. This starts
with every run, so it imports only what is built in.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys

NOT_SET_UP, NOT_RUNNABLE, NOT_FOUND = 125, 126, 127
_NOT_A_PROGRAM = 8


def hand_out_sockets(descriptor: int, listeners: int) -> None:
    channel = _socket.socket(fileno=descriptor)
    made = [
        _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW),
        _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM),
        *(_socket.socket() for _ in range(listeners)),
    ]
    numbers = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in made)
    try:
        channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])
        may_start = bool(channel.recv(1))
    except ConnectionError:  # The host was killed meanwhile.
        may_start = False
    if not may_start:
        sys.exit(NOT_SET_UP)
    channel.close()


def become(command: list[bytes], variables: dict[bytes, bytes]) -> int:
    """Find the command as a shell does. Returns a shell's exit code if there is none to run."""
    name, code, why = command[0], NOT_FOUND, "not found in the sandbox"
    folders = variables.get(b"PATH", b"/usr/bin:/bin").split(b":")
    for path in [name] if b"/" in name else [(each or b".") + b"/" + name for each in folders]:
        try:
            posix.execve(path, command, variables)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            if error.errno == _NOT_A_PROGRAM:
                posix.execve(b"/bin/sh", [b"sh", path, *command[1:]], variables)
            code, why = NOT_RUNNABLE, str(error.strerror)
    sys.stderr.write(f"anyconsole: {ascii(name.decode(errors='replace'))[1:-1]}: {why}\n")
    return code


def main(channel: str, orders: str) -> int:
    with open(int(orders), "rb") as file:
        command, variables, listeners, ignored = marshal.load(file)
    hand_out_sockets(int(channel), listeners)
    # The command gets these as the user's shell gave them, and not as either Python has set them.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ, _signal.SIGINT, _signal.SIGQUIT):
        _signal.signal(number, _signal.SIG_IGN if number in ignored else _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    return become(command, variables)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
