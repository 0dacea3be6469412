from tests.support.console import WIDE, console


async def test_an_empty_console_says_how_to_start(home):
    async with console(home.places) as ui:
        await ui.see("No runs yet", "anyconsole demo")
        await ui.press("j", "enter", "space", "o", "R", "P", "s", "E", "G")
        home.run("bao.status('the first')")
        await ui.see("✓ ok", "the first")


async def test_runs_filter_as_you_type_and_sort(home):
    home.run("bao.status('busy')\nfor _ in range(20): now()")
    home.run("bao.status('waits')\nconfig.set('a', 1)")
    home.run("bao.status('fails')\n1 / 0")
    async with console(home.places, size=WIDE) as ui:
        await ui.see("3 runs", "ZeroDivisionError")
        await ui.type("/status:par")
        await ui.see("1 run ", "waiting  config.set a")
        await ui.type("x")
        await ui.see("status")
        await ui.press("escape")
        await ui.see("3 runs")
        while "calls↓" not in ui.text:
            await ui.press("o")
        await ui.be_at("busy")
        await ui.press("O", "G", "enter")
        await ui.see("24 calls", ". shows upkeep")
        await ui.press(".")
        await ui.see("24 calls", "time.now")


async def test_a_run_in_another_terminal_updates_and_its_crash_is_noticed(home, server):
    server.routes["/"] = server.stall
    home.write("slow.py", f"bao.status('dozing')\nhttp.get('{server.url}', timeout=200)")
    async with console(home.places) as ui:
        process = home.start("run", "slow.py")
        await ui.see("● running", "dozing")
        await ui.until(lambda: server.hits)
        process.kill()
        await ui.see("! crashed")
        await ui.press("R")
        await ui.see("slow.py · run_", "● running")
        # A resume that is left before it is past its own records stays as it was.
        await ui.until(lambda: len(server.hits) == 2)
    assert home.find().status == "interrupted"


async def test_search_finds_the_run_and_jumps_to_the_record(home, server):
    server.routes["/who"] = {"mail": "zoë@example.com"}
    wanted = home.run(f"with span('look'): http.get('{server.url}/who')\nprint('done')").run_id
    home.run("print('nothing here')")
    async with console(home.places) as ui:
        await ui.see("2 runs")
        await ui.press("ctrl+f")
        await ui.until(lambda: getattr(ui.app.screen, "is_typing", False))
        await ui.type("zoë@example.com")
        await ui.press("enter")
        await ui.see("1 record")
        await ui.press("enter")
        await ui.see(wanted)
        await ui.be_at("/who")


async def test_two_marked_runs_stand_side_by_side(home):
    for word in ("left", "right"):
        home.run(f"bao.status('same')\nbao.status('{word}')")
    async with console(home.places, size=WIDE) as ui:
        await ui.see("2 runs")
        await ui.press("space", "j", "space", "=")
        await ui.see("2 differences")
        await ui.press("x")
        await ui.be_at("≠")
        await ui.see("input.line", 'A: "left"', 'B: "right"')


async def test_a_run_that_is_pruned_while_open_gives_way_to_the_list(home):
    async with console(home.places, run_id=home.run("print('old')").run_id) as ui:
        await ui.see("› old")
        home.cli("trace", "prune", "--keep", "0")
        await ui.see("No runs yet")
        await ui.hear("has been pruned")


async def test_going_back_from_an_opened_run_lands_on_it(home):
    _, wanted, _ = (home.run("pass", title=title).run_id for title in ("old", "wanted", "new"))
    async with console(home.places, run_id=wanted) as ui:
        await ui.see("✓ ok")
        await ui.press("escape")
        await ui.be_at("wanted")
        await ui.see("old", "new")
