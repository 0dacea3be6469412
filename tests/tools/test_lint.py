import pytest

from anyruntime.catalogs.catalog import violations
from anyruntime.catalogs.schema import read_spec
from anyruntime.model.errors import UsageError

CLEAN = """
id = "shop"
base_url = "https://shop.example/v1"
[[command]]
name = "orders"
summary = "Orders"
[[command]]
name = "orders list"
route = "GET /orders"
side_effect = false
"""
ANOTHER = '[[command]]\nroute = "GET /other"\n'
BREAKS = [
    ("leaf-side-effect", CLEAN.replace("side_effect = false", "")),
    ("leaf-side-effect", CLEAN + ANOTHER + 'name = "debug"\nhidden = true'),
    ("group-side-effect", CLEAN.replace('summary = "Orders"', "side_effect = false")),
    ("group-request", CLEAN.replace('summary = "Orders"', 'route = "DELETE /orders"')),
    ("tool-id", CLEAN.replace('"shop"', '"my.shop"')),
    ("command-name", CLEAN.replace("orders list", "orders list_all")),
    ("command-name", CLEAN.replace("orders list", "orders list.all")),
    ("unique-action", CLEAN + ANOTHER + 'name = "orders list"\nside_effect = true'),
]


def broken_rules(tmp_path, text):
    (tmp_path / "tree").write_text(text)
    return [violation.rule for violation in violations(read_spec(tmp_path / "tree"))]


def test_the_clean_tree_breaks_none(tmp_path):
    assert broken_rules(tmp_path, CLEAN) == []


@pytest.mark.parametrize(("rule", "text"), BREAKS, ids=[rule for rule, _ in BREAKS])
def test_each_rule_fires_alone(tmp_path, load, rule, text):
    assert broken_rules(tmp_path, text) == [rule]
    if rule != "leaf-side-effect":
        with pytest.raises(UsageError, match=rf"mine\.toml: .*\[{rule}\]"):
            load(text)


def test_an_absent_bit_loads_as_a_write(load, raw):
    catalogs = load(BREAKS[0][1])
    assert catalogs.resolve("shop", ["orders", "list"]).side_effect
    assert raw("GET https://shop.example/v1/orders", catalogs=catalogs).side_effect


def test_a_hidden_leaf_runs_but_is_not_advertised(load):
    catalogs = load(BREAKS[1][1])
    assert "debug" not in catalogs.resolve("shop", ["--help"]).usage
    assert catalogs.resolve("shop", ["debug"]).request == {"url": "https://shop.example/v1/other"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("side_effect", "side_efect", "side_efect"),
        ("false", '"false"', "Expected `bool"),
        ("GET /orders", "FETCH /orders", "not a route"),
        ("GET /orders", "GET /../orders", "not a route"),
        ('route = "GET /orders"', "", "add a route"),
        ("false", 'false\ntarget = ["x"]', "not one of its flags"),
        ("false", 'false\ninclude = ["x"]', "no .sets.x."),
        ("false", 'false\nkind = "graphql"', "can write"),
        ("false", "false\nquery.help = {}", 'flag "help"'),
        ("false", "false\nquery.a = {}\nbody.a = {}", "declared twice"),
        ("false", 'false\nbody.a = {}\nbody.b = { key = "a.b" }', "share the key"),
        ("false", "false\nquery.a = { default = 1 }", "does not fit"),
    ],
)
def test_a_broken_command_is_named_with_its_file(load, old, new, cause):
    with pytest.raises(UsageError, match=rf'mine\.toml: command "orders list": .*{cause}'):
        load(CLEAN.replace(old, new))


def test_bom_and_crlf_change_nothing(load):
    assert load("\ufeff" + CLEAN.replace("\n", "\r\n")).snapshot() == load(CLEAN).snapshot()


def test_a_user_file_replaces_a_shipped_catalog(load):
    actions = load(CLEAN.replace('"shop"', '"github"')).actions()
    assert [name for name in actions if name.startswith("github")] == ["github.orders_list"]


def test_two_user_files_cannot_share_an_id(load, tmp_path):
    load(CLEAN)
    (tmp_path / "tools/copy.toml").write_text(CLEAN)
    with pytest.raises(UsageError, match='has the id "shop" too'):
        load(CLEAN)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('[tools.gihtub]\ncredential = ""', "names no catalog"),
        ('[tools.github]\nbase_url = "git.example"', r"\[tools.github\] base_url"),
    ],
)
def test_bad_settings_are_errors(load, config, cause):
    with pytest.raises(UsageError, match=cause):
        load(config=config)
