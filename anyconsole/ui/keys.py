"""Every key of the console, once. Bindings, help, the palette and remapping all read this."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from textual.keys import KEY_TO_UNICODE_NAME, Keys

from anyconsole.ui.textual_internals import textual_name
from anyruntime.model.errors import UsageError


class KeyBinding(NamedTuple):
    """One thing that a key does, with its default keys and its words in the help and the footer."""

    id: str
    """Its name in config.toml, and of the `action_` method that it calls."""
    keys: str
    help: str
    footer: str = ""

    @property
    def action(self) -> str:
        return f"press({self.id!r})"


GROUPS: dict[str, tuple[KeyBinding, ...]] = {
    "At a hold": (
        KeyBinding("approve", "y", "Approve; send again"),
        KeyBinding("deny", "n", "Deny; cancel"),
        KeyBinding("deny_with_reason", "r", "Deny, with a reason for the program"),
        KeyBinding("edit", "e", "Edit the payload"),
        KeyBinding("allow_pattern", "a", "Allow a pattern of calls like this"),
        KeyBinding("trust_marks", "M", "Approve, and trust its read-only marks"),
        KeyBinding("mark_done", "d", "Mark an uncertain write as done"),
        KeyBinding("toggle_raw", "v", "Switch between meaning and raw payload"),
        KeyBinding("go_to_source", "@", "Go to where a recipient first appeared"),
        KeyBinding("card_down", "]", "Scroll the card down"),
        KeyBinding("card_up", "[", "Scroll the card up"),
        KeyBinding("next_item", "J", "Next item of a batch"),
        KeyBinding("previous_item", "K", "Previous item of a batch"),
        KeyBinding("toggle_item", "t", "Leave a batch item out, or take it back"),
    ),
    "At a key or consent card": (
        KeyBinding("type_secret", "p", "Type the key, or the final redirect"),
        KeyBinding("open_browser", "b", "Open the consent page"),
        KeyBinding("copy_url", "U", "Copy the consent URL"),
    ),
    "In a trace": (
        KeyBinding("toggle_fold", "space", "Fold or unfold", "fold"),
        KeyBinding("fold", "h,left", "Fold, or go to the parent"),
        KeyBinding("unfold", "l,right", "Unfold"),
        KeyBinding("fold_all", "z", "Fold or unfold every span"),
        KeyBinding("zoom", "enter", "Open the record's details", "details"),
        KeyBinding("follow", "f", "Follow new records", "follow"),
        KeyBinding("find", "/", "Search this run", "search"),
        KeyBinding("cycle_filter", "o", "Show only writes, only errors, or all"),
        KeyBinding("toggle_upkeep", ".", "Show or hide upkeep, such as imports"),
        KeyBinding("next_write", "w", "Next write"),
        KeyBinding("previous_write", "W", "Previous write"),
        KeyBinding("next_error", "x", "Next error", "error"),
        KeyBinding("previous_error", "X", "Previous error"),
        KeyBinding("go_to", "#", "Go to a record by number"),
        KeyBinding("summary", "u", "Show the receipt and cost", "receipt"),
        KeyBinding("copy_value", "c", "Copy the selected value"),
        KeyBinding("copy_curl", "C", "Copy the request as curl, without secrets"),
        KeyBinding("save_blob", "D", "Save the record's blob to a file"),
        KeyBinding("fork", "F", "Fork the run from the selected record"),
    ),
    "In the list of runs": (
        KeyBinding("open_run", "enter,l,right", "Open the run", "open"),
        KeyBinding("filter_runs", "/", "Filter, as in folder:app status:parked", "filter"),
        KeyBinding("cycle_sort", "o", "Sort by the next column", "sort"),
        KeyBinding("reverse_sort", "O", "Reverse the order"),
        KeyBinding("toggle_replays", ".", "Show or fold the replays that matched"),
        KeyBinding("mark", "space", "Mark the run for comparing", "mark"),
        KeyBinding("compare", "=", "Compare the marked runs side by side", "compare"),
    ),
    "With a run": (
        KeyBinding("message", "m", "Send it a message"),
        KeyBinding("stop", "s,ctrl+x", "Stop it; again to cut off a write", "stop"),
        KeyBinding("ask_to_stop", "S,ctrl+s", "Ask it to stop"),
        KeyBinding("resume", "R", "Resume it", "resume"),
        KeyBinding("sandbox", "B", "Run its script again, in the sandbox", "sandbox"),
        KeyBinding("review_plan", "L", "Review its plan or its queue, and apply it", "review"),
        KeyBinding("replay", "P", "Replay it", "replay"),
        KeyBinding("undo", "Z", "Undo its writes, as a new run", "undo"),
        KeyBinding("export", "E", "Export it to a file"),
    ),
    "In the inbox and in results": (
        KeyBinding("open_item", "enter", "Open it in its run", "open"),
    ),
    "In the inbox": (
        KeyBinding("resume", "R", "Resume the run of an approved write", "resume"),
        KeyBinding("filter_holds", "/", "Filter, as in folder:app", "filter"),
    ),
    "In a queue or a plan": (
        KeyBinding("approve", "y", "Apply the steps that are ticked"),
        KeyBinding("edit", "e", "Edit the payload"),
        KeyBinding("next_item", "J", "Next step"),
        KeyBinding("previous_item", "K", "Previous step"),
        KeyBinding("toggle_item", "t", "Leave the step out, or take it back"),
        KeyBinding("go_to_source", "@", "Go to where a recipient first appeared"),
        KeyBinding("toggle_raw", "v", "Switch between meaning and raw payload"),
        KeyBinding("card_down", "]", "Scroll the card down"),
        KeyBinding("card_up", "[", "Scroll the card up"),
    ),
    "In a policy trial": (
        KeyBinding("choose_draft", "/", "Try another file, or this again", "file"),
    ),
    "In the list of writes": (
        KeyBinding("filter_writes", "/", "Filter, as in since:7d action:github.*", "filter"),
        KeyBinding("undo_write", "Z", "Undo this write, as a new run", "undo"),
    ),
    "In search": (KeyBinding("new_search", "/", "Search for something else", "search"),),
    "In a comparison": (
        KeyBinding("next_change", "x", "Next difference", "next difference"),
        KeyBinding("previous_change", "X", "Previous difference"),
    ),
    "In accounts": (
        KeyBinding("connect", "c", "Connect, or connect again", "connect"),
        KeyBinding("add_account", "+", "Connect another account, by name", "add account"),
        KeyBinding("revoke", "x", "Revoke and forget", "revoke"),
    ),
    "Moving": (
        KeyBinding("down", "j,down", "Down"),
        KeyBinding("up", "k,up", "Up"),
        KeyBinding("page_down", "pagedown,ctrl+d", "Down a page"),
        KeyBinding("page_up", "pageup,ctrl+u", "Up a page"),
        KeyBinding("first", "g,home", "To the top"),
        KeyBinding("last", "G,end", "To the bottom"),
        KeyBinding("next_pane", "tab", "Next pane"),
    ),
    "Anywhere": (
        KeyBinding("back", "escape", "Back, as far as the list of runs", "back"),
        KeyBinding("inbox", "i", "Inbox: every write that waits", "inbox"),
        KeyBinding("writes", "H", "History: every write, and who decided"),
        KeyBinding("search", "ctrl+f", "Search every run"),
        KeyBinding("accounts", "A", "Accounts"),
        KeyBinding("try_policy", "ctrl+y", "Try a policy file on past calls"),
        KeyBinding("next_theme", "T", "Next theme"),
        KeyBinding("palette", ":,ctrl+p", "Command palette"),
        KeyBinding("help", "?", "These keys", "help"),
        KeyBinding("leave", "q,ctrl+c,ctrl+q", "Leave; a run that waits is parked", "quit"),
    ),
}

DECISIONS = (
    "approve",
    "deny",
    "deny_with_reason",
    "edit",
    "allow_pattern",
    "trust_marks",
    "mark_done",
)
_CARDS = ("At a hold", "At a key or consent card")
_ALWAYS = ("Moving", "Anywhere")

SCREEN_GROUPS = {
    "run": (*_CARDS, "In a trace", "With a run", *_ALWAYS),
    "runs": ("In the list of runs", "With a run", *_ALWAYS),
    "inbox": (*_CARDS, "In the inbox and in results", "In the inbox", *_ALWAYS),
    "plan": ("In a queue or a plan", *_ALWAYS),
    "trial": ("In a policy trial", "In the inbox and in results", *_ALWAYS),
    "writes": ("In the inbox and in results", "In the list of writes", *_ALWAYS),
    "search": ("In the inbox and in results", "In search", *_ALWAYS),
    "compare": ("In a comparison", "In the inbox and in results", *_ALWAYS),
    "accounts": ("In accounts", *_CARDS, *_ALWAYS),
}

_NAMED = {key.value for key in Keys} | set(KEY_TO_UNICODE_NAME) | {"space", "comma"}
_ENTER = {"enter", "return", "ctrl+m", "ctrl+j"}
_YIELDING = {
    "leave": "ctrl+q",
    "go_to_source": "@",
    "trust_marks": "M",
    "filter_holds": "/",
    "sandbox": "B",
}
"""Default keys that an earlier release left free, so that a user's own binding comes first."""
_SHORT = {"escape": "esc", "left": "←", "right": "→", "up": "↑", "down": "↓"}
_SHORT |= {"pagedown": "pgdn", "pageup": "pgup"}


_LATIN = "qwertyuiopasdfghjklzxcvbnm"
# What the Russian, Greek and Hebrew layouts have on those keys. A dash is for no letter.
_LAYOUTS = (
    "йцукенгшщзфывапролдячсмить",
    "-ςερτυθιοπασδφγηξκλζχψωβνμ",
    "--קראטוןםפשדגכעיחלךזסבהנמצ",
)
_AS_LATIN = {
    f"ctrl+{letter}": f"ctrl+{latin}"
    for layout in _LAYOUTS
    for letter, latin in zip(layout, _LATIN, strict=True)
    if letter != "-"
}


def in_latin(key: str) -> str:
    """Name a Ctrl key by its place on the keyboard, so that Ctrl+C works in another layout."""
    return _AS_LATIN.get(key, key)


class Keymap:
    """The keys as they are bound, after the user's remapping."""

    def __init__(self, remapped: Mapping[str, str]) -> None:
        self._keys = {key.id: key.keys.split(",") for group in GROUPS.values() for key in group}
        for name, keys in remapped.items():
            if name not in self._keys:
                raise _fault(name, "no key has this id; `?` in the console lists them")
            self._keys[name] = [key.strip() for key in keys.split(",")]
            for key in self._keys[name]:
                last = key.rpartition("+")[2] or key
                if len(last) != 1 and last not in _NAMED:
                    raise _fault(name, f'{key!r} is not a key; write "x", "ctrl+x" or "f2"')
                if key in _ENTER and name in DECISIONS:
                    raise _fault(name, "Enter never decides a hold; choose another key")
        for name, key in _YIELDING.items():
            if name not in remapped and any(key in self._keys[other] for other in remapped):
                self._keys[name].remove(key)
        for groups in SCREEN_GROUPS.values():
            self._check_distinct(keys_in(groups))

    def _check_distinct(self, keys: Iterable[KeyBinding]) -> None:
        owners: dict[str, str] = {}
        for entry in keys:
            for key in self._keys[entry.id]:
                if (owner := owners.setdefault(textual_name(key), entry.id)) != entry.id:
                    raise _fault(f"{owner} and {entry.id}", f"both use {key!r}; remap one of them")

    def binds(self, key: str) -> bool:
        return any(key in keys for keys in self._keys.values())

    def keys(self, name: str) -> list[str]:
        return self._keys[name]

    def shown(self, name: str, most: int = 1) -> str:
        return " ".join(_SHORT.get(key, key) for key in self._keys[name][:most])


def keys_in(groups: Iterable[str]) -> list[KeyBinding]:
    return [key for group in groups for key in GROUPS[group]]


def _fault(name: str, cause: str) -> UsageError:
    return UsageError(f"config.toml, [keys] {name}: {cause}.")
