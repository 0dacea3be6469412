import pytest

from anyruntime.drivers.program.cage import from_report


@pytest.mark.parametrize(
    "report",
    [
        "",
        "+",
        "+NaN",
        "+1e999",
        '+{"a":1,"a":2}',
        '+{"\\ud800":1}',
        '+["\\ud800"]',
        "+" + "[" * 201 + "]" * 201,
        "+" + "[" * 10**5,
        "+" + "9" * 10**4,
        "-null",
        '-{"type":1,"message":"m"}',
        '-{"type":"T","message":"m","traceback":[]}',
    ],
    ids=lambda report: report[:20],
)
def test_a_bad_report_is_an_error_of_the_run(report):
    ending = from_report(report, 7)
    assert ending.value is None
    assert ending.error["type"] in ("ValueError", "CageError")


def test_an_error_keeps_only_its_known_fields():
    ending = from_report('-{"type":"T","message":"m","status":"ok"}', 7)
    assert ending.error == {"type": "T", "message": "m"}


def test_the_deepest_allowed_value_is_accepted():
    assert from_report("+" + "[" * 200 + "]" * 200, 7).error is None
