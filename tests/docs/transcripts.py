"""Follows a page of the manual as its reader would, in the lab, and compares what the page shows.

- Each `$ ` line of a `console` block runs in a terminal of its own, after the page's earlier `cd`
  and `export` lines. The next one starts once it has ended, or is at a hold if its comment says
  that it `# waits`. A line that ends in `&` starts a server, which need not end.
- In a console that opens, the reader presses `y` at each question, and `q` once the run has ended.
- A block under `<!-- on screen -->` was in sight at the latest console's first question.
- A block under `<!-- saved as PATH -->` is written to that file.
- Ids, times and the width of gaps are not compared. `…` stands for any text, or for any lines.
"""

import re
import time
from contextlib import ExitStack
from dataclasses import dataclass

from tests.support.home import PATIENCE, has_host_traceback
from tests.support.tmux import Tmux

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ID = re.compile(r"\b(?:run|hold)_[0-9a-f]{4,}\b")
TIME = re.compile(
    r"(\d{4}-)?\d\d-\d\d \d\d:\d\d(:\d\d)?|\b\d+(\.\d+)? ?(ms|s)\b( ago)?|just now"
    r'|(?<="durationMs":)\d+|(?<="fuelUsed":)\d+'
)
SIZE = (100, 40)


def masked(text):
    text = TIME.sub("TIME", ID.sub("ID", text))
    return "".join(f"{' '.join(line.split())}\n" for line in text.splitlines() if line.strip())


def pattern(shown):
    return re.escape(masked(shown)).replace("…", ".*").replace("\\\n.*\\\n", "\\\n(?:.*\n)*")


def is_as_shown(shown, printed):
    return re.fullmatch(pattern(f"$\n{shown}"), masked(f"$\n{printed}")) is not None


@dataclass
class TypedLine:
    line: str
    shown: str
    terminal: Tmux
    printed: str = ""
    first_question: str = ""
    has_ended: bool = False

    def look(self):
        if not self.has_ended:
            screen = self.terminal.tmux("capture-pane", "-p", "-J", "-S", "-")
            self.printed, ending, _ = screen.partition("exit=")
            self.has_ended = bool(ending)
        return self.printed

    def answer(self):
        """A key that comes before its card has armed does nothing, and is pressed again."""
        if re.search(r"\by (approve|send|apply)", self.printed):
            self.first_question = self.first_question or self.printed
            self.terminal.press("y")
        elif "✓ ok" in self.printed.partition("\n")[0]:
            self.terminal.tmux("send-keys", "q")


class Newcomer:
    def __init__(self, lab):
        self.lab, self.commands = lab, []
        self.settings = ["stty -echo"]
        self._terminals = ExitStack()
        (lab.user_home / ".config").mkdir(exist_ok=True)
        (lab.user_home / ".config/anyconsole").symlink_to(lab.places.data)
        lab.env["TERM"] = "xterm-256color"

    def follow(self, page):
        with self._terminals:
            for note, language, block in BLOCK.findall(page):
                if note.startswith("saved as "):
                    self.lab.write(note.removeprefix("saved as ").replace("~", ".."), block)
                elif note == "on screen":
                    self.check_screen(block)
                elif language == "console":
                    for line, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
                        self.enter(line, shown)
            for command in self.commands:
                self.check(command)

    def enter(self, line, shown):
        if line.startswith(("cd ", "export ")):
            self.settings.append(line)
            return
        typed = ID.sub(lambda found: self.real_id(found[0]), line).removesuffix("&")
        script = "\n".join([*self.settings, typed])
        terminal = self._terminals.enter_context(Tmux(self.lab.line("sh", "-c", script), SIZE))
        self.commands.append(TypedLine(line, shown, terminal))
        self.wait_until(lambda: all(map(self.is_at_rest, self.commands)))

    def is_at_rest(self, command):
        printed = command.look()
        if command.line.endswith("&"):
            return bool(printed.strip())
        if "q quit" in printed and not command.has_ended:
            command.answer()
            return False
        if command.has_ended or "# waits" not in command.line:
            return command.has_ended
        return any(
            hold.id in printed or not ID.search(command.shown) for hold in self.lab.pending()
        )

    def wait_until(self, is_done):
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            assert time.monotonic() < deadline, "".join(
                f"$ {each.line}\n{each.printed.rstrip()}\n" for each in self.commands
            )
            time.sleep(0.05)

    def real_id(self, short):
        """The id that was printed where the page shows this one."""
        for command in self.commands:
            for shown, real in zip(*map(ID.findall, (command.shown, command.printed))):  # noqa: B905
                if shown.startswith(short):
                    return real
        raise AssertionError(f"The page has not shown {short}.")

    def as_on_the_page(self, text):
        text = text.replace(str(self.lab.places.data), "/home/ada/.config/anyconsole")
        return text.replace(str(self.lab.user_home), "/home/ada").replace("tester", "ada")

    def check(self, command):
        printed = self.as_on_the_page(command.printed).rstrip()
        assert command.has_ended or command.line.endswith("&"), f"$ {command.line} still waits"
        assert not has_host_traceback(printed), printed
        assert is_as_shown(command.shown, printed), f"It is now:\n$ {command.line}\n{printed}"

    def latest_question(self):
        return next(each.first_question for each in self.commands[::-1] if each.first_question)

    def check_screen(self, shown):
        lines = (pattern(line).removesuffix("\\\n") for line in shown.splitlines())
        screen = self.as_on_the_page(self.latest_question())
        assert re.search("(?s:.*)".join(lines), masked(screen)), f"It is now:\n{screen}"
