"""`wrap claude` around a stand-in that does nothing, so that the caller can play the agent."""

import json
import os
import subprocess
import sys
from itertools import count

from tests.support.home import PATIENCE

# It passes the trial start, prints its process id and settings, and exits with the code it reads.
SOURCE = """
import json, os, subprocess, sys
given = sys.argv[sys.argv.index("--settings") + 1]
settings = json.loads(given if given.startswith("{") else open(given).read())
if "--init-only" in sys.argv:
    subprocess.run(settings["hooks"]["SessionStart"][-1]["hooks"][0]["command"], shell=True)
else:
    print(json.dumps([os.getpid(), settings, sys.argv[1:], dict(os.environ)]), flush=True)
    sys.exit(int(sys.stdin.readline() or 0))
"""


def on_path(home, name="claude", source=SOURCE):
    """Variables in which `source` is the only agent that can be found."""
    program = home.workspace.parent / "bin" / name
    program.parent.mkdir(exist_ok=True)
    program.write_text(f"#!{sys.executable} -IS\n{source}")
    program.chmod(0o755)
    return {**os.environ, "PATH": str(program.parent)}


class StandIn:
    """Runs the real hook, by the command that the agent was given."""

    def __init__(self, home, *options, env=None, **popen):
        self.home, self._ids = home, count(1)
        variables = {**on_path(home), **(env or {})}
        self.wrap = home.start(
            "wrap", "claude", *options, stdin=subprocess.PIPE, env=variables, **popen
        )
        line = self.wrap.stdout.readline()
        assert line, self.wrap.stderr.read()
        self.pid, self.settings, self.argv, self.variables = json.loads(line)

    def command(self, name="PreToolUse"):
        return self.settings["hooks"][name][-1]["hooks"][0]["command"]

    def start_hook(self, data, name="PreToolUse"):
        pipe = subprocess.PIPE
        hook = subprocess.Popen(
            self.command(name), shell=True, stdin=pipe, stdout=pipe, stderr=pipe
        )
        with hook.stdin:
            hook.stdin.write(data)
        hook.stdin = None
        return hook

    def event(self, name, **fields):
        return json.dumps({"hook_event_name": name, "cwd": str(self.home.workspace), **fields})

    def send(self, name, **fields):
        return answer_of(self.start_hook(self.event(name, **fields).encode(), name))

    def ask(self, tool, input, **fields):
        """Start the hook before a call. Its `use` has the fields for the hook after."""
        use = {"tool_name": tool, "tool_input": input, "tool_use_id": f"t{next(self._ids)}"}
        use.update(fields)
        hook = self.start_hook(self.event("PreToolUse", **use).encode())
        hook.use = use
        return hook

    def end(self, code=0):
        """What `wrap` said."""
        _, said = self.wrap.communicate(f"{code}\n", timeout=PATIENCE)
        return said


def answer_of(hook):
    output, said = hook.communicate(timeout=PATIENCE)
    assert hook.returncode == 0, said
    answer = json.loads(output or "{}")
    return answer.get("hookSpecificOutput", answer)
