"""The lab itself: what the other tests of the sandbox take for granted."""

from tests.support.lab import USER


def test_any_name_leads_to_the_tests_own_server(lab):
    lab.server.routes["/user"] = "ada"
    done = lab.plain("curl", "-sS", "https://api.github.com/user", "http://example.org/user")
    assert done.stdout == "adaada", done.stderr
    assert [hit.headers["Host"] for hit in lab.server.hits] == ["api.github.com", "example.org"]


def test_the_product_runs_as_an_ordinary_user_with_no_network_but_loopback(lab):
    assert lab.plain("id", "-u").stdout == f"{USER}\n" != "0\n"
    interfaces = lab.plain("python", "-c", "import socket; print(socket.if_nameindex())").stdout
    assert "'lo'" in interfaces and "eth" not in interfaces
    assert lab.json("pending", "--json") == lab.pending() == []
