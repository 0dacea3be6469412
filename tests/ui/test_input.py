async def test_input_opens_the_line_and_takes_an_empty_answer(running):
    source = "print([input('Name?\\x1b[2J '), input('Name?\\x1b[2J '), input()])"
    async with running(source) as ui:
        await ui.see("The program asks: Name?", "waiting")
        assert "\x1b" not in ui.text
        first = ui.app.screen._question
        await ui.type("my name")
        await ui.press("enter")
        await ui.until(lambda: ui.app.screen._question not in (first, None))
        await ui.press("enter")
        await ui.see("The program asks: a line of input")
        await ui.press("escape")
        await ui.see("m answers")
        await ui.type("mlast")
        await ui.press("enter")
        await ui.see("['my name', '', 'last']", "✓ ok")
