"""What may be declared, and whose settings choose the index. No package's code runs on the host."""

import io
import json
import tarfile

import pytest

import anyruntime
from anyruntime.drivers import requirements
from anyruntime.drivers.program.packages.index import index_settings
from anyruntime.drivers.program.packages.lock import TESTED_COMPILED
from anyruntime.model.errors import UsageError
from tests.support.packages import Wheelhouse, script_block
from tests.support.server import Reply

IMPORTS = "import origin\ndef main():\n    return origin.NAME\n"


def add_origin(house, name):
    return house.add("origin", "1.0", {"origin.py": f"NAME = {name!r}"})


@pytest.mark.parametrize(
    "text",
    [
        *("./local", "/tmp", "-e .", "--index-url=http://127.0.0.1:1", "a @ file:///tmp/a"),
        *("git+ssh:a", "a.whl", "a-1.0.tar.gz", "a.ZIP[x]", "a\n-e .", "a b", "", "a==", "é"),
        *("requirements.txt", "dev-requirements.in", "pyproject.toml", "a,b"),
        *("a; os_name == '${HOME}'", "a" * 2000, "a;" + "(" * 900, "a\ud800"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_only_names_and_versions_are_accepted(text):
    with pytest.raises(UsageError, match=r"--with: .* is refused"):
        requirements.checked(text, "--with")


def test_files_as_people_save_them(tmp_path):
    lines = [
        "# café",
        "",
        "Rich [jupyter] >= 13  # why",
        "a==1 \\",
        "  --hash=sha256:00",
        "-r b.txt",
    ]
    (tmp_path / "a.txt").write_text("\ufeff" + "\r\n".join(lines), newline="")
    (tmp_path / "b.txt").write_text("-r a.txt\nb; python_version >= '3.12'")
    assert requirements.in_file(tmp_path / "a.txt") == [
        *("Rich[jupyter]>=13", "a==1", 'b; python_version >= "3.12"')
    ]
    block = '# /// script \n# dependencies = [\n#   "a",  # café\n#\n# ]\n# ///\n# more\nx = 1'
    assert requirements.in_script("\ufeff" + block.replace("\n", "\r\n"), "s.py") == ["a"]
    assert requirements.in_script('# /// script\n# dependencies = ["a"]\nx = 1', "s.py") == []


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (script_block("a") + "\n" + script_block("b"), "2 `# /// script` blocks"),
        (script_block("a") + script_block("b"), "two `# /// script` blocks"),
        ("# /// script\n# dependencies = [\n# ///\n", "is not TOML"),
        ('# /// script\n# dependencies = "a"\n# ///\n', "as a list"),
        (script_block("a @ file:///tmp/a"), r"agent\.py: .* is refused"),
        (script_block(*(f"a{n}" for n in range(1001))), "1000 packages at most"),
        (script_block("absent"), "(?s)cannot resolve absent.*Check the names"),
        (script_block("pydantic-core<2"), "(?s)cannot resolve.*only tested releases"),
    ],
    ids=range(8),
)
def test_a_bad_declaration_starts_no_run(home, wheels, block, complaint):
    with pytest.raises(UsageError, match=complaint):
        home.run(block)
    with pytest.raises(UsageError):
        home.find()


def test_no_code_of_a_package_runs_on_the_host(home, wheels, tmp_path):
    mark = f"import pathlib; pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
    build = '[build-system]\nrequires = []\nbuild-backend = "setup"\nbackend-path = ["."]'
    with tarfile.open(wheels.folder / "source-1.0.tar.gz", "w:gz") as archive:
        for name, text in (("setup.py", mark), ("pyproject.toml", build)):
            member = tarfile.TarInfo(f"source-1.0/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    (settings := tmp_path / "settings" / "uv").mkdir(parents=True)
    (settings / "uv.toml").write_text('[pip]\nno-binary = ["source"]\ngenerate-hashes = true')
    wheels.add("linked", "1.0", {}, requires=[f"source @ file://{wheels.folder}/source-1.0.tar.gz"])
    for name in ("source", "linked"):
        with pytest.raises(UsageError, match=f"cannot resolve {name}"):
            home.run("pass", packages=[name])
    hooks = dict.fromkeys(("a.pth", "sitecustomize.py"), mark)
    wheels.add("origin", "1.0", {"origin.py": "NAME = 1", **hooks})
    assert home.value(IMPORTS, packages=["origin"]) == 1
    assert not (tmp_path / "ran").exists()


def test_the_index_is_uvs_or_else_pips_and_never_the_scripts(
    home, no_index, tmp_path, server, other_server, monkeypatch
):
    wheel = add_origin(Wheelhouse(tmp_path / "served"), "pip's")
    page = f'<a href="/{wheel.name}">{wheel.name}</a>'
    server.routes["/simple/origin/"] = Reply(page, headers={"Content-Type": "text/html"})
    server.routes[f"/{wheel.name}"] = wheel.read_bytes()
    pip_conf = home.write("pip.conf", f"[global]\nindex_url = http://me:pw@{server.host}/simple")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(pip_conf))
    scripts = f'[[index]]\nurl = "{other_server.url}/simple"\ndefault = true\n'
    home.write("uv.toml", scripts)
    (tmp_path / "uv.toml").write_text(scripts)
    tool = "".join(f"# {line}\n" for line in scripts.replace("[[", "[[tool.uv.").splitlines())
    block = f'# /// script\n# dependencies = ["origin"]\n{tool}# ///\n'
    assert home.value(block + IMPORTS) == "pip's"
    assert server.hits[0].headers["Authorization"] == "Basic bWU6cHc="
    assert server.host.encode() not in home.stored_bytes()

    (settings := tmp_path / "settings" / "uv").mkdir(parents=True)
    (settings / "uv.toml").write_text('no-index = true\nfind-links = ["near"]')
    add_origin(Wheelhouse(settings / "near"), "uv's")
    assert home.value(IMPORTS, packages=["origin>=1"]) == "uv's"
    assert not other_server.hits


def test_a_compiled_release_must_be_the_tested_one(home, wheels):
    wheels.add("jiter", TESTED_COMPILED["jiter"].version, {"jiter.py": ""})
    with pytest.raises(UsageError, match="other files than the one that was tested"):
        home.run("pass", packages=["jiter"])


@pytest.mark.long
def test_an_imported_lock_is_checked_before_anything_is_fetched(home, wheels, tmp_path):
    add_origin(wheels, "local")
    home.value(IMPORTS, packages=["origin"])
    header, *records = home.cli("trace", "export", "last").stdout.splitlines()
    header = json.loads(header)
    lock = header["run"]["packages"]
    (release,) = lock["releases"]
    changes = [
        *({"name": name} for name in ("../origin", "-e.", "origin\n", "origin.whl", 1)),
        *({"version": version} for version in ("1.0 @ file:///a", "1.tar.gz", "1/../2", "")),
        *({"sha256": "../" * 21 + "a"}, {"url": "http://127.0.0.1:1"}, {"name": "jiter"}),
    ]
    damaged = [lock | {"releases": [release | change]} for change in changes]
    for number, bad in enumerate([*damaged, lock | {"releases": [release] * 2}, "origin", []]):
        header["run"]["packages"] = bad
        export = home.write("bad.jsonl", "\n".join([json.dumps(header), *records, ""]))
        with pytest.raises(
            UsageError, match=r"packages is damaged|does not have: it has only jiter"
        ):
            anyruntime.replay(export, home=tmp_path / f"elsewhere-{number}")


@pytest.mark.parametrize(
    ("variable", "toml"),
    [
        ("UV_EXTRA_INDEX_URL", ""),
        ("UV_INDEX", ""),
        (None, 'extra-index-url = ["URL"]'),
        (None, '[[index]]\nurl = "URL"'),
    ],
)
def test_an_extra_index_of_uvs_leaves_pips_as_the_default(
    home, no_index, tmp_path, server, other_server, monkeypatch, variable, toml
):
    wheel = add_origin(Wheelhouse(tmp_path / "served"), "pip's")
    page = f'<a href="/{wheel.name}">{wheel.name}</a>'
    server.routes["/simple/origin/"] = Reply(page, headers={"Content-Type": "text/html"})
    server.routes[f"/{wheel.name}"] = wheel.read_bytes()
    other_server.routes["/simple/origin/"] = Reply("", 404)
    extra = f"{other_server.url}/simple"
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")
    monkeypatch.setenv("UV_CONFIG_FILE", str(home.write("../uv.toml", toml.replace("URL", extra))))
    if variable:
        monkeypatch.setenv(variable, extra)
    assert index_settings().file["index-url"] == f"{server.url}/simple"
    assert home.value(IMPORTS, packages=["origin"]) == "pip's"
    assert other_server.hits
