"""Triage an issue tracker. This runs in the cage, like any program of yours."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # The cage provides these as globals.
    from anyruntime.guest.door import EffectError
    from anyruntime.guest.spans import Span

    bao: Any
    fs: Any
    http: Any
    oauth: Any
    span: Callable[..., Span]
    tools: Any

Issue = dict[str, Any]

LABEL_OF = {"crash": "bug", "slow": "performance", "docs": "docs", "add": "idea"}


def attempt(what: str, write: Callable[[], object]) -> bool:
    """A refusal is an answer, and no reason to give up on the rest."""
    try:
        write()
    except EffectError as refusal:
        print(f"Did not {what}. {refusal.message}")
        return False
    return True


@span("read the tracker", kind="getter")
def read_issues(url: str) -> list[Issue]:
    bao.status("Reading the open issues. Reads need no approval.")
    numbers = [issue["number"] for issue in http.get(url).json()]
    issues = []
    for number, reply in zip(numbers, http.get_many([f"{url}/{n}" for n in numbers]), strict=True):
        if reply.status == 503:
            with span("retry", input={"issue": number}):
                bao.status(f"Issue {number} did not load. Trying again.")
                time.sleep(0.5)
                reply = http.get(f"{url}/{number}")
        issues.append(reply.json())
    print(f"{len(issues)} issues have no label.")
    return issues


@span("label the issues", kind="mutator")
def label(url: str, issues: list[Issue]) -> dict[int, str]:
    labelled: dict[int, str] = {}
    for issue in issues:
        number = issue["number"]
        name = next(name for word, name in LABEL_OF.items() if word in issue["title"].lower())
        tip = "Tired of these? a allows the rest." if labelled else "Nothing is sent before y."
        bao.status(f"Labelling issue {number}. {tip}")
        post = partial(http.post, f"{url}/{number}/labels", json={"labels": [name]})
        if attempt(f"label issue {number}", post):
            labelled[number] = name
    return labelled


@span("answer the crash reports", kind="mutator")
def answer(url: str, crashes: list[Issue]) -> None:
    first, second = crashes
    with span("thank the first reporter", input={"issue": first["number"]}):
        bao.status("This reply promises a lot. e edits it.")
        text = "Thanks for the report! We guarantee a fix by tomorrow."
        post = partial(http.post, f"{url}/{first['number']}/comments", json={"body": text})
        attempt("comment", post)
    with span("close the duplicate", input={"issue": second["number"]}):
        print(f"Issue {second['number']}: {second['title']}")
        bao.status("A duplicate? It also reports lost data. r says why not.")
        change = {"state": "closed", "reason": f"duplicate of {first['number']}"}
        attempt("close it", partial(http.patch, f"{url}/{second['number']}", json=change))


@span("update the notes", kind="mutator")
def write_notes(summary: str) -> None:
    bao.status("A file write is shown as its diff.")
    attempt("write the notes", lambda: fs.edit("TRIAGE.md", "Nothing yet.\n", summary))


@span("mail the team", kind="mutator")
def mail(summary: str) -> None:
    bao.status("Mail needs your consent. All of it stays on this machine.")
    if attempt("sign in", lambda: oauth.connect("demo-mail", timeout=300)):
        bao.status("A message is shown decoded. v shows the raw request.")
        fields = ["--to", "team@acme.example", "--subject", "Triage is done", "--body", summary]
        attempt("send the mail", lambda: tools.run("gmail", ["messages", "send", *fields]))


def main(args: dict[str, Any]) -> dict[str, Any]:
    url = f"{args['tracker']}/acme/widgets/issues"
    issues = read_issues(url)
    labelled = label(url, issues)
    answer(url, [issue for issue in issues if "Crash" in issue["title"]])
    summary = "".join(
        f"- {issue['number']} ({labelled.get(issue['number'], 'no label')}): {issue['title']}\n"
        for issue in issues
    )
    write_notes(summary)
    if args["mail"]:
        mail(summary)
    bao.status("Done. Z undoes what it did, u shows the receipt, ? lists the keys.")
    return {"issues": len(issues), "labelled": len(labelled)}
