"""An approval covers only what its card showed, even where the program's record cannot tell."""

from tests.support import control


def test_an_approval_is_void_once_the_payload_at_its_position_differs(home, server):
    # A parked call has no record, so nothing but the hold's digest says what it was.
    run = home.run(f"http.post('{server.url}/pay', json=1)").run_id
    [first] = home.pending()
    control.approve(home.store, first)
    changed = home.store.execute(
        "UPDATE records SET output = replace(output, 'json=1', 'json=1000') "
        "WHERE instr(output, 'json=1')"
    )
    assert changed.rowcount == 1
    assert home.resume(run).status == "parked" and server.hits == []
    [second] = home.pending()
    assert (second.position, second.question.input["json"]) == (first.position, 1000)


def test_an_edit_is_void_once_the_file_that_it_names_has_changed(home):
    other = home.write("other.txt", "as the card showed it")
    home.run("fs.write('note.txt', 'new')", files=True)
    [hold] = home.pending()
    control.approve(home.store, hold, {**hold.question.input, "path": "other.txt"})
    other.write_text("written since")
    assert "approval_stale" in home.resume().error["message"]
    assert other.read_text() == "written since"
