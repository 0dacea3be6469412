"""Every key of the console, once. Bindings, help, the palette and remapping all read this."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from textual.keys import KEY_TO_UNICODE_NAME, Keys

from anyconsole.ui.textual_internals import textual_name
from anyruntime.model.errors import UsageError


class Key(NamedTuple):
    """One thing that a key does, with its default keys and its words in the help and the footer."""

    id: str
    """Its name in config.toml, and of the `action_` method that it calls."""
    keys: str
    help: str
    footer: str = ""

    @property
    def action(self) -> str:
        return f"press({self.id!r})"


GROUPS: dict[str, tuple[Key, ...]] = {
    "At a hold": (
        Key("approve", "y", "Approve; send again"),
        Key("deny", "n", "Deny; cancel"),
        Key("deny_with_reason", "r", "Deny, with a reason for the program"),
        Key("edit", "e", "Edit the payload"),
        Key("allow_pattern", "a", "Allow a pattern of calls like this"),
        Key("mark_done", "d", "Mark an uncertain write as done"),
        Key("toggle_raw", "v", "Switch between meaning and raw payload"),
        Key("card_down", "]", "Scroll the card down"),
        Key("card_up", "[", "Scroll the card up"),
        Key("next_item", "J", "Next item of a batch"),
        Key("previous_item", "K", "Previous item of a batch"),
        Key("toggle_item", "t", "Leave a batch item out, or take it back"),
    ),
    "At a key or consent card": (
        Key("type_secret", "p", "Open the field for the key, or for the final redirect"),
        Key("open_browser", "b", "Open the consent page"),
        Key("copy_url", "U", "Copy the consent URL"),
    ),
    "In a trace": (
        Key("toggle_fold", "space", "Fold or unfold", "fold"),
        Key("fold", "h,left", "Fold, or go to the parent"),
        Key("unfold", "l,right", "Unfold"),
        Key("fold_all", "z", "Fold or unfold every span"),
        Key("zoom", "enter", "Open the record's details", "details"),
        Key("follow", "f", "Follow new records", "follow"),
        Key("find", "/", "Search this run", "search"),
        Key("cycle_filter", "o", "Show only writes, only errors, or all"),
        Key("toggle_upkeep", ".", "Show or hide upkeep: imports, clock, status"),
        Key("next_write", "w", "Next write"),
        Key("previous_write", "W", "Previous write"),
        Key("next_error", "x", "Next error", "error"),
        Key("previous_error", "X", "Previous error"),
        Key("go_to", "#", "Go to a record by number"),
        Key("summary", "u", "Show the receipt and cost", "receipt"),
        Key("copy_value", "c", "Copy the selected value"),
        Key("copy_curl", "C", "Copy the request as curl, without secrets"),
        Key("save_blob", "D", "Save the record's blob to a file"),
        Key("fork", "F", "Fork the run from the selected record"),
    ),
    "In the list of runs": (
        Key("open_run", "enter,l,right", "Open the run", "open"),
        Key("filter_runs", "/", "Filter, as in status:parked cost>0.10", "filter"),
        Key("cycle_sort", "o", "Sort by the next column", "sort"),
        Key("reverse_sort", "O", "Reverse the order"),
        Key("toggle_replays", ".", "Show or fold the replays that matched"),
        Key("mark", "space", "Mark the run for comparing", "mark"),
        Key("compare", "=", "Compare the marked runs side by side", "compare"),
    ),
    "With a run": (
        Key("message", "m", "Send it a message"),
        Key("stop", "s,ctrl+x", "Stop it now", "stop"),
        Key("ask_to_stop", "S,ctrl+s", "Ask it to stop"),
        Key("resume", "R", "Resume it", "resume"),
        Key("review_plan", "L", "Review a dry run's plan, and apply it", "plan"),
        Key("replay", "P", "Replay it", "replay"),
        Key("undo", "Z", "Undo its writes, as a new run", "undo"),
        Key("export", "E", "Export it to a file"),
    ),
    "In the inbox and in results": (Key("open_item", "enter", "Open it in its run", "open"),),
    "In the inbox": (Key("resume", "R", "Resume the run of an approved write", "resume"),),
    "In a plan": (
        Key("approve", "y", "Apply the steps that are ticked"),
        Key("next_item", "J", "Next step"),
        Key("previous_item", "K", "Previous step"),
        Key("toggle_item", "t", "Leave the step out, or take it back"),
        Key("toggle_raw", "v", "Switch between meaning and raw payload"),
        Key("card_down", "]", "Scroll the card down"),
        Key("card_up", "[", "Scroll the card up"),
    ),
    "In a policy trial": (Key("choose_draft", "/", "Try another file, or this again", "file"),),
    "In the list of writes": (
        Key("filter_writes", "/", "Filter, as in since:7d action:github.*", "filter"),
        Key("undo_write", "Z", "Undo this write, as a new run", "undo"),
    ),
    "In search": (Key("new_search", "/", "Search for something else", "search"),),
    "In a comparison": (
        Key("next_change", "x", "Next difference", "next difference"),
        Key("previous_change", "X", "Previous difference"),
    ),
    "In accounts": (
        Key("connect", "c", "Connect, or connect again", "connect"),
        Key("add_account", "+", "Connect another account, by name", "add account"),
        Key("revoke", "x", "Revoke and forget", "revoke"),
    ),
    "Moving": (
        Key("down", "j,down", "Down"),
        Key("up", "k,up", "Up"),
        Key("page_down", "pagedown,ctrl+d", "Down a page"),
        Key("page_up", "pageup,ctrl+u", "Up a page"),
        Key("first", "g,home", "To the top"),
        Key("last", "G,end", "To the bottom"),
        Key("next_pane", "tab", "Next pane"),
    ),
    "Anywhere": (
        Key("back", "escape", "Back, as far as the list of runs", "back"),
        Key("inbox", "i", "Inbox: every pending write", "inbox"),
        Key("writes", "H", "History: every write, and who decided"),
        Key("search", "ctrl+f", "Search every run"),
        Key("accounts", "A", "Accounts"),
        Key("try_policy", "ctrl+y", "Try a policy file on past calls"),
        Key("next_theme", "T", "Next theme"),
        Key("palette", ":,ctrl+p", "Command palette"),
        Key("help", "?", "These keys", "help"),
        Key("leave", "q,ctrl+c", "Leave; a run that waits is parked", "quit"),
    ),
}

DECISIONS = ("approve", "deny", "deny_with_reason", "edit", "allow_pattern", "mark_done")
_CARDS = ("At a hold", "At a key or consent card")
_ALWAYS = ("Moving", "Anywhere")

SCREEN_GROUPS = {
    "run": (*_CARDS, "In a trace", "With a run", *_ALWAYS),
    "runs": ("In the list of runs", "With a run", *_ALWAYS),
    "inbox": (*_CARDS, "In the inbox and in results", "In the inbox", *_ALWAYS),
    "plan": ("In a plan", *_ALWAYS),
    "trial": ("In a policy trial", "In the inbox and in results", *_ALWAYS),
    "writes": ("In the inbox and in results", "In the list of writes", *_ALWAYS),
    "search": ("In the inbox and in results", "In search", *_ALWAYS),
    "compare": ("In a comparison", "In the inbox and in results", *_ALWAYS),
    "accounts": ("In accounts", *_CARDS, *_ALWAYS),
}

_NAMED = {key.value for key in Keys} | set(KEY_TO_UNICODE_NAME) | {"space", "comma"}
_ENTER = {"enter", "return", "ctrl+m", "ctrl+j"}
_SHORT = {"escape": "esc", "left": "←", "right": "→", "up": "↑", "down": "↓"}
_SHORT |= {"pagedown": "pgdn", "pageup": "pgup"}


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
        for groups in SCREEN_GROUPS.values():
            self._check_distinct(keys_in(groups))

    def _check_distinct(self, keys: Iterable[Key]) -> None:
        owners: dict[str, str] = {}
        for entry in keys:
            for key in self._keys[entry.id]:
                if (owner := owners.setdefault(textual_name(key), entry.id)) != entry.id:
                    raise _fault(f"{owner} and {entry.id}", f"both use {key!r}; remap one of them")

    def keys(self, name: str) -> list[str]:
        return self._keys[name]

    def shown(self, name: str, most: int = 1) -> str:
        return " ".join(_SHORT.get(key, key) for key in self._keys[name][:most])


def keys_in(groups: Iterable[str]) -> list[Key]:
    return [key for group in groups for key in GROUPS[group]]


def _fault(name: str, cause: str) -> UsageError:
    return UsageError(f"config.toml, [keys] {name}: {cause}.")
