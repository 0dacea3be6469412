"""Finds where a write's recipients first appeared in its run, and what its ids stand for.

Whoever shows a card does this from the store, so the run itself pays nothing for it."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from anyruntime.analysis.search import unescaped
from anyruntime.model import limits
from anyruntime.model.clues import FirstSeen, NamedId, Where
from anyruntime.model.errors import EffectError
from anyruntime.model.facts import FileAccess, McpTool, ShellCommand
from anyruntime.model.holds import PROMPTS, Question
from anyruntime.model.record import Record
from anyruntime.model.runs import Header, prompt_in
from anyruntime.model.titles import RECIPIENT_KEY
from anyruntime.model.values import Object, blob_refs, is_blob_ref, loads
from anyruntime.store.records import Records

MOST_RECIPIENTS = 200
LONG_RUN_RECORDS = 20_000
"""A name is looked for this far back. A longer run is searched only for recipients."""
_MOST_IDS = 5
_BLOB_BYTES = 16 * limits.MIB
_DEEPEST = 40

_ACCOUNT_NUMBER = r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?\b|(?<![\w+])\+\d{8,15}\b"
_RECIPIENT = re.compile(
    r"""(?i:\b(?:https?://|www\.))[^\s<>"'`\\]*[^\s<>"'`\\.,;:!?)\]}*]"""
    # An address may have an apostrophe, but f'a@b.c' is code.
    r"|(?<![\w.+%-])(?:(?![bfru]')[\w.+%-]{1,32}')?[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"
    f"|{_ACCOUNT_NUMBER}"
)
_NOT_SENT_TO = ("from", "in-reply-to", "references")
_FORM = re.compile(r"[\w.%\[\]-]+=[^\s&]*(?:&[\w.%\[\]-]+=[^\s&]*)*")
# Gmail gives a message's text in base64, as GitHub does a file's.
_ENCODED_KEYS = ("data", "raw", "content")
_ENCODED = re.compile(r""""(?:data|raw|content)\\?": ?\\?"[\w+/-]{16}""")

_ID_KEY = re.compile(r"(?:(?P<noun>\w+?)[_-]?)?(?:(?<![a-z])ids?|Ids?|IDs?|(?<![a-z])number)")
_LONG_ID = re.compile(r"(?=.*\d)[\w-]{8,}")
_NAME_KEYS = (
    *("title", "subject", "filename", "file_name", "name", "summary", "display_name"),
    *("displayName", "snippet", "text", "body"),
)


class Abandoned(Exception):
    """Nobody wants the answer any more."""


class Asked(NamedTuple):
    """A write, and the number that its record has or will have."""

    question: Question
    seq: int


class RunSearch:
    """Searches one run's earlier records. `is_wanted` is asked as it goes."""

    def __init__(self, records: Records, header: Header, is_wanted: Callable[[], bool]) -> None:
        self._records, self._header, self._is_wanted = records, header, is_wanted

    def told(self, before: int, *, backwards: bool = False) -> Iterator[tuple[int, str]]:
        """What the run was told, in lower case and without escapes: enough to rule a record out."""
        for seq, text in self._records.told(before, backwards=backwards):
            if not self._is_wanted():
                raise Abandoned
            if '"__blob"' in text:
                text += "".join(map(self._blob_text, blob_refs(loads(text))))
            if "\\u" in text or "\\/" in text:
                text = unescaped(unescaped(text))
            yield seq, (unquote(text) if "%" in text else text).lower()

    def sources(self, writes: Sequence[Asked]) -> list[tuple[FirstSeen, ...]]:
        """For each write, where each of its recipients first appeared. It takes one pass."""
        named = [recipients(write.question) for write in writes]
        is_long = bool(self._records.row(LONG_RUN_RECORDS))
        urls = [None if is_long else _own_url(write.question) for write in writes]
        values = {value for each in named for value in each} | {url for url in urls if url}
        seen = self._first_seen(values, max((write.seq for write in writes), default=0))

        def before(value: str, seq: int) -> FirstSeen:
            found = seen.get(value, FirstSeen(value))
            return FirstSeen(value) if found.record and found.record.seq >= seq else found

        def of(write: Asked, values: list[str], url: str | None) -> Iterator[FirstSeen]:
            yield from (before(value, write.seq) for value in values)
            # A request's own address is news only where it came out of a result.
            if (
                url
                and url not in values
                and (own := before(url, write.seq)).where in ("field", "text")
            ):
                yield own

        return [tuple(of(*each)) for each in zip(writes, named, urls, strict=True)]

    def _first_seen(self, values: Iterable[str], before: int) -> dict[str, FirstSeen]:
        sought, seen = {value: Sought(value) for value in values}, {}
        given = self._texts([self._header.args, self._header.argv])
        for value in [it for it in sought if sought[it].place_in(given)]:
            seen[value] = FirstSeen(sought.pop(value).value, "user")
        has_numbers = any(each.is_number for each in sought.values())
        for seq, text in self.told(before) if sought else ():
            may_hide = _ENCODED.search(text)
            text += re.sub("[ -]", "", text) if has_numbers else ""
            if likely := [it for it in sought.values() if may_hide or it.core in text]:
                for found in self._seen_in(seq, likely):
                    seen[sought.pop(found.value).value] = found
                if not sought:
                    break
        return seen

    def _seen_in(self, seq: int, likely: "list[Sought]") -> Iterator[FirstSeen]:
        record = self._records.row(seq)
        if record is None or record.meta.assumed:
            return
        whole = self._records.record(record)
        if _is_look_at_own_trace(record, whole.get("input")):
            return
        is_users = self._is_the_users_word(record, whole)
        if record.kind == "begin" and not is_users:
            return
        asked = self._texts(whole.get("input"))
        texts = asked if record.kind == "begin" else self._texts(whole.get("output"))
        for each in likely:
            if not (where := each.place_in(texts)):
                continue
            if is_users:
                yield FirstSeen(each.value, "user", record)
            # An answer that only repeats what it was asked is not where the value came from.
            elif not each.place_in(asked):
                yield FirstSeen(each.value, "text" if record.meta.usage else where, record)

    def _is_the_users_word(self, record: Record, whole: Object) -> bool:
        """A prompt, a message or the program itself. Standard input may be anyone's text."""
        given = whole.get("input")
        if record.kind == "begin":
            return prompt_in(record.name, given) is not None
        if record.name == "mailbox.drain":
            return isinstance(given, dict) and not given.get("stdin")
        return record.is_source

    def _texts(self, value: Any) -> list[str]:
        texts = []
        for key, leaf in leaves(value, self._blob_text):
            texts += [leaf, _from_base64(leaf)] if key in _ENCODED_KEYS else [leaf]
        return texts

    def _blob_text(self, ref: Object) -> str:
        with suppress(EffectError, OSError, UnicodeDecodeError):
            if ref["bytes"] <= _BLOB_BYTES:
                return self._records.store.blobs.path(ref["__blob"]).read_text("utf-8-sig")
        return ""

    def names(self, write: Asked) -> tuple[NamedId, ...]:
        """What the newest result that shows each of the write's ids calls that thing."""
        ids, named = list(islice(_ids_of(write.question), _MOST_IDS)), []
        earlier = islice(self.told(write.seq, backwards=True), LONG_RUN_RECORDS)
        for seq, text in earlier if ids else ():
            likely = [each for each in ids if each.may_be_in(text)]
            if not likely or (record := self._records.row(seq)) is None or record.kind != "effect":
                continue
            # Neither a model's reply nor a made-up answer says what a service has.
            if record.meta.usage or record.meta.assumed or record.is_error:
                continue
            output = self._records.record(record).get("output")
            for each in likely:
                if name := each.name_in(record, _opened(output, self._blob_text)):
                    named.append(NamedId(each.value, name, seq))
                    ids.remove(each)
            if not ids:
                break
        return tuple(named)


def _is_look_at_own_trace(record: Record, asked: Any) -> bool:
    """The bundled agent reads its own writes back, which shows their recipients as fields."""
    is_of_one_run = record.name in ("trace.effects_of", "trace.effect_get")
    return is_of_one_run and not (isinstance(asked, dict) and asked.get("run"))


class Sought:
    """A recipient, and how to know it in another spelling."""

    def __init__(self, value: str) -> None:
        self.value = value
        self.is_number = bool(re.fullmatch(r"(?:[A-Za-z]{2}|\+)?\d\d[\dA-Z -]{6,}", value))
        if self.is_number:
            self.core = re.sub("[ -]", "", value).lower()
            pattern = "[ -]?".join(map(re.escape, self.core))
        else:
            is_url = re.match(r"(?i)https?://|www\.", value)
            bare = FirstSeen(value).address
            self.core = unquote(bare).lower()
            spelled = "|".join(map(re.escape, dict.fromkeys([bare, unquote(bare)])))
            pattern = rf"(?:https?://)?(?:{spelled})/?(?:[?#]\S*)?" if is_url else spelled
        # So that eve@example.net is found neither in steve@… nor in eve@example.net.example.
        self._pattern = re.compile(rf"(?<![\w+%@-])(?<!\w\.)(?:{pattern})(?![\w@-]|[./]\w)", re.I)

    def place_in(self, texts: Sequence[str]) -> Where | None:
        holding = [text for text in texts if self._pattern.search(text)]
        if any(self._pattern.fullmatch(text.strip()) for text in holding):
            return "field"
        return "text" if holding else None


def sent_values(question: Question) -> list[tuple[str, str]]:
    """Each text and number that a call would send to someone, with its key."""
    return list(leaves(_sent(question)))


def recipients(question: Question, characters: int = limits.MIB) -> list[str]:
    """Each address, account number and URL in what a held call would send, in order.

    It reads that many `characters` of each text, since a search holds up every other thread."""
    found: dict[str, str] = {}
    for key, text in sent_values(question):
        if key in _NOT_SENT_TO:
            continue
        named = [
            match[0] for match in islice(_RECIPIENT.finditer(text[:characters]), MOST_RECIPIENTS)
        ]
        if not named and RECIPIENT_KEY.fullmatch(key) and 2 < len(text.strip()) <= 100:
            named = [text.strip()]
        for value in named:
            found.setdefault(value.lower(), value)
    return list(found.values())[:MOST_RECIPIENTS]


def _sent(question: Question) -> Any:
    facts = question.facts
    # A file's new text goes nowhere, and a model's prompt is the whole run over again.
    if question.reason in PROMPTS or facts.is_model_call or isinstance(facts.subject, FileAccess):
        return None
    if isinstance(facts.subject, ShellCommand):
        return facts.subject.line
    flags = {name: flag.value for name, flag in facts.flags.items() if flag.set}
    if isinstance(facts.subject, McpTool):
        return flags
    if not (request := facts.request) or not isinstance(question.input, dict):
        return None
    payload = facts.binding.request or question.input
    body = [payload.get(part) for part in ("json", "body", "parts")]
    query = [{key: value} for key, value in parse_qsl(urlsplit(request.url).query)]
    return [flags if request.encodes == "mail" else None, query, body, list(request.texts)]


def _own_url(question: Question) -> str | None:
    """Of a request to a service that no catalog describes."""
    facts = question.facts
    is_bare = not (facts.wording or facts.is_model_call or question.reason in PROMPTS)
    return facts.request.url if facts.request and is_bare else None


def _opened(value: Any, read_blob: Callable[[Object], str], depth: int = 0) -> Any:
    """`value`, with each Blob read, and each string that holds JSON or a form parsed."""
    if is_blob_ref(value):
        value = read_blob(value)
    if isinstance(value, str):
        if _FORM.fullmatch(value):
            value = [value.partition("=")[0], *({k: v} for k, v in parse_qsl(value))]
        elif value.lstrip("\ufeff \r\n").startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = loads(value.lstrip("\ufeff"))
    if not isinstance(value, dict | list):
        return value
    if depth > _DEEPEST:
        return str(value)
    if isinstance(value, list):
        return [_opened(item, read_blob, depth + 1) for item in value]
    return {key: _opened(item, read_blob, depth + 1) for key, item in value.items()}


def leaves(
    value: Any, read_blob: Callable[[Object], str] = lambda ref: ""
) -> Iterator[tuple[str, str]]:
    """Each text and number in `value`, in order, with the key that it stands under."""
    stack = [("", _opened(value, read_blob))]
    while stack:
        key, item = stack.pop()
        if isinstance(item, dict):
            stack += reversed(item.items())
        elif isinstance(item, list):
            stack += ((key, each) for each in reversed(item))
        elif type(item) in (str, int, float):
            yield key, str(item)


def _from_base64(text: str) -> str:
    with suppress(ValueError):
        return base64.urlsafe_b64decode("".join(text.split()) + "==").decode()
    return ""


class _SoughtId(NamedTuple):
    """A short id, such as 13, names one thing among files and another among mails. So it counts
    only in a result of the same collection, or from the same server and about the same noun."""

    value: str
    collection: str = ""
    """The URL that it follows in a request."""
    server: str = ""
    nouns: tuple[str, ...] = ()
    key: str = ""

    def may_be_in(self, text: str) -> bool:
        is_near = _LONG_ID.fullmatch(self.value) or unquote(self.collection).lower() in text
        return bool(is_near and re.search(rf"\b{re.escape(self.value.lower())}\b", text))

    def name_in(self, record: Record, output: Any) -> str | None:
        names = {
            name
            for key, thing in _objects(output)
            if self._is_its_id(thing) and self._is_in_scope(record, output, key, thing)
            if (name := next((thing[k] for k in _NAME_KEYS if _is_words(thing.get(k))), None))
        }
        return names.pop() if len(names) == 1 else None

    def _is_its_id(self, thing: Object) -> bool:
        if self.key.endswith("number") or (self.collection and "number" in thing):
            # An issue has an id and a number, and only its own URL shows which a path takes.
            urls = (it for it in thing.values() if isinstance(it, str) and "://" in it)
            is_addressed = not self.collection or any(it.endswith(f"/{self.value}") for it in urls)
            is_only = "id" not in thing
            return str(thing.get("number")) == self.value and (is_addressed or is_only)
        return any(
            str(thing.get(key)) == self.value for key in (self.key, "id", "id_") if key in thing
        )

    def _is_in_scope(self, record: Record, output: Any, key: str, thing: Object) -> bool:
        if _LONG_ID.fullmatch(self.value):
            return True
        if self.collection:
            url = (
                re.sub(r"/?[?#].*|/$", "", str(output.get("url")))
                if isinstance(output, dict)
                else ""
            )
            is_nested = key not in ("", "body", "data", "items", "results", "values")
            is_nested = is_nested and not self.collection.endswith(f"/{key}")
            return url in (self.collection, f"{self.collection}/{self.value}") and not is_nested
        server, _, tool = (record.meta.action or "").removeprefix("mcp.").partition(".")
        about = f"{tool} {key} {' '.join(thing)}".lower()
        return server == self.server and any(noun in about for noun in self.nouns)


def _ids_of(question: Question) -> Iterator[_SoughtId]:
    facts = question.facts
    if not facts.mutates or facts.is_model_call or question.reason in PROMPTS:
        return
    tool = facts.subject if isinstance(facts.subject, McpTool) else None
    if facts.request:
        url = re.sub(r"/?[?#].*", "", facts.request.url)
        for step in reversed(list(re.finditer(r"/(\d+|(?=[\w-]*\d)[\w-]{8,})(?=/|$)", url))):
            yield _SoughtId(step[1], collection=url[: step.start()])
    for key, text in leaves(_sent(question) if tool or facts.request else None):
        if not (named := _ID_KEY.fullmatch(key)) or not re.fullmatch(r"[\w.-]{1,100}", text):
            continue
        if tool:
            words = named["noun"] or re.sub(r"^[A-Za-z][a-z]*", "", tool.tool)
            nouns = [it.lower().removesuffix("s") for it in re.findall("[A-Za-z][a-z]{2,}", words)]
            yield _SoughtId(text, server=tool.server, nouns=tuple(nouns), key=key)
        elif _LONG_ID.fullmatch(text):
            yield _SoughtId(text, key=key)


def _objects(value: Any, key: str = "") -> Iterator[tuple[str, Object]]:
    if isinstance(value, dict):
        yield key, value
        for name, item in value.items():
            yield from _objects(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _objects(item, key)


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())
