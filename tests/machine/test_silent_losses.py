"""Things that must not go wrong without a word."""

import os

from anyruntime.effects import sh
from anyruntime.effects.fs import reading
from tests.support import control


def test_a_grant_that_allows_nothing_is_pointed_out(home):
    nearest = {"net.htp": "net.http", "http.*": "net.http", "github.*": "net.http"}
    nearest["fs.reed"] = "fs.read"
    home.run("pass", grants=["*", "llm.chat", "sh.*", "config.set", *nearest])
    assert home.person.notices == [
        f"warning: --grant {grant} matches no capability. Did you mean {meant}?"
        for grant, meant in nearest.items()
    ]


def test_an_export_replaces_a_file_whole_and_says_so(home):
    home.value("pass")
    earlier = home.write("kept/run.jsonl", "earlier")
    os.symlink(earlier, "link")
    with earlier.open() as reader:
        assert "Replaced link" in home.cli("trace", "export", "last", "-o", "link").stderr
        assert reader.read() == "earlier"
    assert os.path.islink("link") and earlier.read_text().startswith('{"kind":"header"')
    piped = home.cli("trace", "export", "last", "-o", "/dev/stdout")
    assert (piped.stdout, piped.stderr) == (earlier.read_text(), "")


def test_two_pending_notes_get_an_id_each(home):
    memory = "memory = use('anyconsole:memory@v1')\ndef main(): return memory."
    parked = [home.run(f"{memory}save('{text}')").run_id for text in ("tea", "coffee")]
    for hold in home.pending():
        control.approve(home.store, hold)
    assert [home.resume(run).value for run in parked] == [1, 2]
    assert home.value(f"{memory}search()") == [
        {"id": 2, "text": "coffee"},
        {"id": 1, "text": "tea"},
    ]


def test_a_listing_says_when_it_was_cut(home, monkeypatch):
    monkeypatch.setattr(reading, "ENTRIES", 2)
    for name in ("few/a", "many/a", "many/b", "many/c"):
        home.write(name, "")
    source = "def main(): return [(len(it), it.truncated) for it in map(fs.list, ('few', 'many'))]"
    assert home.value(source, shell=True) == [[1, False], [2, True]]


def test_a_card_hides_only_variables_that_name_a_secret(home):
    shown = {"KEYWORD": "a", "MONKEY": "b", "TOKENIZERS_PARALLELISM": "c", "SECRETARY": "d"}
    hidden = ["KEY", "API_KEY", "apiKey", "APIKEY", "PGPASSWORD", "my-token2", "AWS_SECRETS"]
    env = shown | dict.fromkeys(hidden, "hunter22")
    home.run(f"sh('true', env={env})", shell=True)
    assert home.pending()[0].question.input["env"] == shown | dict.fromkeys(hidden, "***")


def test_a_run_that_masked_more_names_still_resumes(home, monkeypatch):
    source = "def main(): return [sh('echo $MONKEY', env={'MONKEY': it}).out for it in 'ab']"
    with monkeypatch.context() as first_release:
        first_release.setattr(sh, "names_a_secret", sh._holds_a_secret_word)
        home.run(source, shell=True)
        control.approve(home.store, home.pending()[0])
        assert home.resume().status == "parked"
    assert home.effects("sh.")[0]["input"]["env"] == {"MONKEY": "***"}
    assert home.resume(decide=control.approve).value == ["a\n", "b\n"]
