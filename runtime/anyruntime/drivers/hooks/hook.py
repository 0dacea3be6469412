"""What the agent runs as its hook: `python -I -S hook.py SOCKET PID CODE`.

It passes the event on stdin to process PID, and prints the answer. On any error it exits with CODE.
It starts for every event, so it imports only what is built in, and parses nothing.
"""

import _socket
import sys

_LOCAL_PEERPID = (0, 2)
"""macOS's level and option, which Python has no names for."""


def ask(path: str, pid: int) -> bytes:
    event = sys.stdin.buffer.read()
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    line.connect(path)
    option = (_socket.SOL_SOCKET, _socket.SO_PEERCRED) if sys.platform == "linux" else None
    peer = line.getsockopt(*(option or _LOCAL_PEERPID), 12)
    # The agent's commands could put a socket of their own at this path.
    if int.from_bytes(peer[:4], sys.byteorder) != pid:
        raise OSError("another process has taken its socket")
    answer = b""
    try:  # noqa: SIM105
        line.sendall(len(event).to_bytes(8, "big") + event)
    except ConnectionError:
        pass  # It was refused part way, and the answer says why.
    while not answer.endswith(b"\0"):
        if not (piece := line.recv(1 << 20)):
            raise OSError("it ended without an answer")
        answer += piece
    return answer[:-1]


def main(path: str, pid: str, code: str) -> int:
    try:
        answer = ask(path, int(pid))
        if answer.startswith(b"+"):
            sys.stdout.buffer.write(answer[1:])
            sys.stdout.buffer.flush()
            return 0
        why = answer[1:].decode()
    except BaseException as error:
        why = f"it cannot be reached ({error}), so no tool may run"
    sys.stderr.write(f"anyconsole: {why}\n")
    return int(code)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
