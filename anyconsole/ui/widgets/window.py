"""A list of any length that holds only the rows in sight, and finds more from its cursor."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from rich.style import Style
from textual import events
from textual.message import Message
from textual.strip import Strip

from anyconsole.ui import drawing
from anyconsole.ui.drawing import Pieces
from anyconsole.ui.widgets.base import Drawn

T = TypeVar("T")

_WHEEL_ROWS = 3


class RowSource(Protocol[T]):
    """Where a window finds the items next to one that it has."""

    def after(self, item: T | None, count: int) -> list[T]:
        """The next items; from the start when `item` is None."""

    def before(self, item: T | None, count: int) -> list[T]:
        """The items just above, in display order; up to the end when `item` is None."""

    def current(self, item: T) -> T | None:
        """`item` as it is now, or what stands in for it."""


class Listed(Generic[T]):
    """A source over items in memory, known by `key`."""

    def __init__(self, items: Sequence[T], key: Callable[[T], Any] = id) -> None:
        self.items = items
        self._key = key
        self._index = {key(item): index for index, item in enumerate(items)}

    def index(self, item: T) -> int:
        return self._index[self._key(item)]

    def after(self, item: T | None, count: int) -> list[T]:
        start = 0 if item is None else self.index(item) + 1
        return list(self.items[start : start + count])

    def before(self, item: T | None, count: int) -> list[T]:
        end = len(self.items) if item is None else self.index(item)
        return list(self.items[max(0, end - count) : end])

    def current(self, item: T) -> T | None:
        return self.items[self.index(item)] if self._key(item) in self._index else None


class Window(Drawn, Generic[T], can_focus=True):
    """The rows in sight, and a cursor on one of them."""

    class Moved(Message):
        """The selected item is another one, or has changed."""

        def __init__(self, window: "Window[Any]") -> None:
            super().__init__()
            self.window = window

    class Chosen(Message):
        """An item was clicked twice."""

    empty_text: Sequence[str] = ()

    def __init__(self, source: RowSource[T] | None = None, id: str | None = None) -> None:
        super().__init__(id=id)
        self.source: RowSource[T] = source or Listed([])
        self.rows: list[T] = []
        self.cursor = 0

    def draw(self, item: T, width: int) -> Pieces:
        raise NotImplementedError

    @property
    def selected(self) -> T | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def capacity(self) -> int:
        return max(1, self.size.height)

    def select(self, item: T | None, at: int | None = None) -> None:
        """Put the cursor on `item`, as near to line `at` as the ends of the list allow."""
        earlier, capacity = self.selected, self.capacity
        if item is None:
            self.rows, self.cursor = self.source.after(None, capacity), 0
        else:
            at = max(0, min(capacity - 1, capacity // 2 if at is None else at))
            above = self.source.before(item, at) if at else []
            below = self.source.after(item, capacity - 1 - len(above))
            if len(above) == at and at + 1 + len(below) < capacity:
                above = self.source.before(item, capacity - 1 - len(below))
            self.rows, self.cursor = [*above, item, *below], len(above)
        self._show(earlier)

    def _show(self, earlier: T | None) -> None:
        self.refresh()
        if self.selected != earlier:
            self.post_message(self.Moved(self))

    def reload(self) -> None:
        """Read the rows again, keeping the cursor on its item or the nearest that is left."""
        nearest = [*self.rows[self.cursor :], *reversed(self.rows[: self.cursor])]
        found = (item for item in map(self.source.current, nearest) if item is not None)
        self.select(next(found, None), self.cursor)

    def move(self, by: int) -> None:
        earlier, target = self.selected, self.cursor + by
        if earlier is None:
            return
        if target < 0:
            self.rows, target = [*self.source.before(self.rows[0], -target), *self.rows], 0
            del self.rows[self.capacity :]
        elif target >= len(self.rows):
            self.rows += self.source.after(self.rows[-1], target - len(self.rows) + 1)
            del self.rows[: -self.capacity]
            target = len(self.rows) - 1
        self.cursor = target
        self._show(earlier)

    def to_first(self) -> None:
        self.select(None)

    def to_last(self) -> None:
        earlier = self.selected
        self.rows = self.source.before(None, self.capacity)
        self.cursor = max(0, len(self.rows) - 1)
        self._show(earlier)

    def render_line(self, y: int) -> Strip:
        width, palette, base = self.size.width, self.palette, self.rich_style
        if y >= len(self.rows):
            hint = self.empty_text[y - 1] if not self.rows and 0 < y <= len(self.empty_text) else ""
            return drawing.strip([(f"  {hint}", palette.faint)], width, base)
        is_selected = y == self.cursor and self.shows_cursor
        mark = ("▌", palette.accent) if is_selected else (" ", Style())
        pieces = [mark, *self.draw(self.rows[y], width - 2)]
        return drawing.strip(pieces, width, base + palette.selected if is_selected else base)

    @property
    def shows_cursor(self) -> bool:
        return True

    def on_resize(self) -> None:
        self.reload()

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and offset.y < len(self.rows):
            self.move(offset.y - self.cursor)
            if event.chain == 2:
                self.post_message(self.Chosen())

    def on_mouse_scroll_down(self) -> None:
        self.move(len(self.rows) - 1 - self.cursor + _WHEEL_ROWS)

    def on_mouse_scroll_up(self) -> None:
        self.move(-self.cursor - _WHEEL_ROWS)
