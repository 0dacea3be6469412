"""The messages that the model sees, kept inside its context window.

A provider's cache serves only an unchanged prefix. So the history is only added to until it is
nearly full, and is then cut by half at once.
"""

from typing import Any

from digest import clip

Object = dict[str, Any]

FULL = 0.8
IMAGE_CHARACTERS = 5000
RESULT_CHARACTERS = 12_000
STUB_CHARACTERS = 300

_GAP = "[Earlier steps were removed to save room. Do not redo them; effects.of(all=True) has them.]"


class History:
    """The conversation so far, and how much room it has left."""

    def __init__(self, window_tokens: int, fixed_characters: int) -> None:
        self.messages: list[Object] = []
        self._window = float(window_tokens)
        self._fixed = fixed_characters
        self._characters_per_token = 3.0
        self._task = 0

    @property
    def result_room(self) -> int:
        return max(1000, min(RESULT_CHARACTERS, int(self._room / 5)))

    @property
    def _room(self) -> float:
        return self._window * self._characters_per_token - self._fixed

    def begin_task(self) -> None:
        self._task += 1

    def add_request(self, text: str) -> None:
        self.messages.append({"role": "user", "content": [text], "task": self._task})

    def remark(self, text: str) -> None:
        self.messages.append({"role": "user", "content": [f"[{text}]"]})

    def add_reply(self, reply: Object) -> None:
        usage = reply["usage"]
        if tokens := usage["in"] + usage["cacheRead"] + usage["cacheWrite"]:
            self._characters_per_token = min(4.0, max(0.5, (self._size() + self._fixed) / tokens))
        self.messages.append({**reply["message"], "content": [reply["text"]]})

    def add_result(self, call: Object, content: list[Any], *, ok: bool) -> None:
        result = {"role": "tool", "tool_call_id": call["id"], "content": content}
        self.messages.append(result | {"is_error": not ok})

    def fit(self) -> bool:
        """Returns whether anything was cut."""
        return self._size() > FULL * self._room and self._cut_to(FULL * self._room / 2)

    def shrink(self) -> bool:
        """The provider says that this is too much, whatever the window was thought to be."""
        size = self._size()
        self._window = min(self._window, (size + self._fixed) / self._characters_per_token)
        return self._cut_to(size / 2, at_any_cost=True)

    def drop_images(self) -> bool:
        before = self._size()
        for message in self.messages:
            message["content"] = [
                part if isinstance(part, str) else "[This model could not be sent the image.]"
                for part in message["content"]
            ]
        return self._size() < before

    def _size(self) -> int:
        return sum(map(_size_of, self.messages))

    def _cut_to(self, target: float, *, at_any_cost: bool = False) -> bool:
        before = self._size()
        steps = self._steps()
        excess = before - target
        for message in (message for step in steps[:-1] for message in step):
            if excess > 0 and message["role"] == "tool":
                excess -= _shorten(message, STUB_CHARACTERS)
        kept: list[Object] = []
        for step in steps:
            is_needed = step is steps[0] or step is steps[-1] or step[0].get("task") == self._task
            if is_needed or excess <= 0:
                kept += step
                continue
            excess -= sum(map(_size_of, step))
            if kept[-1]["content"] != [_GAP]:
                kept.append({"role": "user", "content": [_GAP]})
        self.messages = kept
        if excess > 0 and (at_any_cost or self._size() > FULL * self._room):
            # What the person asked for just now is never cut: half a task is another task.
            for message in kept:
                if message.get("task") != self._task:
                    _shorten(message, max(STUB_CHARACTERS, int(target / len(kept))))
        if self._size() >= before:
            return False
        for message in kept:
            # Signed reasoning is valid only after the history that it was made from.
            (message.get("native") or {}).pop("anthropic", None)
        return True

    def _steps(self) -> list[list[Object]]:
        """A call and its results stay or go together."""
        steps: list[list[Object]] = []
        for message in self.messages:
            if message["role"] == "tool":
                steps[-1].append(message)
            else:
                steps.append([message])
        return steps


def _size_of(message: Object) -> int:
    parts = (len(p) if isinstance(p, str) else IMAGE_CHARACTERS for p in message["content"])
    return 20 + sum(parts) + len(str(message.get("tool_calls", "")))


def _shorten(message: Object, limit: int) -> int:
    """Returns the characters saved."""
    before = _size_of(message)
    texts = (part for part in message["content"] if isinstance(part, str))
    message["content"] = [clip("\n".join(texts), limit)]
    return before - _size_of(message)
