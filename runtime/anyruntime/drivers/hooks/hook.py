"""What the agent runs as its hook: `python -I -S hook.py SOCKET PID CODE`.

It passes the event on stdin to process PID, and prints the answer. On any error it exits with CODE.
It starts for every event, so it imports only what is built in, and parses nearly none of them.
"""

import _socket
import sys

_LOCAL_PEERPID = (0, 2)
"""macOS's level and option, which Python has no names for."""
_TRANSCRIPT_BYTES, _TRANSCRIPT_LOOKS = 4 << 20, 10


def with_exit_code(event: bytes) -> bytes:
    """Codex tells a hook no exit code, but writes it at the end of its transcript. That is read
    here, since a sandboxed agent's files are not where the run would look for them."""
    if b'"turn_id"' not in event or b'"PostToolUse"' not in event or b'"Bash"' not in event:
        return event
    import json
    import time

    try:
        fields = json.loads(event)
        for _ in range(_TRANSCRIPT_LOOKS if fields["tool_name"] == "Bash" else 0):
            with open(fields["transcript_path"], "rb") as file:
                file.seek(max(0, file.seek(0, 2) - _TRANSCRIPT_BYTES))
                lines = file.read().split(b"\n")[1:-1]
            for line in reversed(lines):
                if b'"exit_code"' in line and fields["tool_use_id"].encode() in line:
                    item = json.loads(line)["payload"].get("item", {})
                    if item.get("id") == fields["tool_use_id"]:
                        return json.dumps({**fields, "exit_code": int(item["exit_code"])}).encode()
            time.sleep(0.05)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    return event


def ask(path: str, pid: int) -> bytes:
    event = with_exit_code(sys.stdin.buffer.read())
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
