"""Helpers that programs written for anyrt rely on."""

from tests.support.steps import approve, program


def test_labels_blobs_and_descriptions(home):
    home.write("empty@v1.py", ""), home.write("bare@v1.py", '"Doc."')
    body = """
        @span(kind="getter", label="Reading {a}")
        def read(a):
            class Shelf:
                "Books."
                def count(self): "How many."
            return [describe(it) for it in (use("empty@v1"), use("bare@v1"), Shelf())]
        made = blob.of("hé")
        return [read(1), made == blob.of("hé".encode()), made.mime, blob.from_bytes(made) is made]
    """
    described = ["<module>", "Doc.", "Books.\n\nMethods:\n  count() — How many."]
    assert home.value(program(body)) == [described, True, "application/octet-stream", True]
    (end,) = (record for record in home.records() if record.get("phase") == "end")
    assert end["meta"]["label"] == "Reading {a}"


def test_a_mocks_filters_are_counted_across_a_park(home):
    body = """
        records = [{"effect": "http.get", "output": {}}]
        both = {"only": ["http.*", "uuid4"], "except": ["uuid4", "blob.*"]}
        replies = []
        for each in (both, {"only": ["x"]}, {}):
            effect("span.begin", {"name": "s", "input": {"mock": {"records": records, **each}}})
            if "except" in each:
                effect("http.get", {"url": "http://127.0.0.1/"}), uuid4(), blob.of("x")
                config.set("k", 1)
            replies.append(effect("span.end", {"ok": True}).get("mockFilter"))
        return replies
    """
    assert home.run(program(body)).status == "parked"
    counts = [{"only": 1, "except": 1}, {"only": 0, "records": [0]}, {"records": [0]}]
    assert home.resume(decide=approve).value == counts
    ends = [record for record in home.records() if record.get("phase") == "end"]
    assert [end["meta"].get("mockFilter") for end in ends] == counts


def test_a_mock_names_the_inline_records_that_it_never_served(home):
    body = """
        records = [
            {"effect": "uuid4", "output": {"hex": "a"}, "repeat": 3},
            {"effect": "http.get", "output": {}},
            {"effect": "inner", "output": 1},
            {"effect": "uuid4", "output": {"hex": "b"}},
        ]
        replies = []
        for mock in ({"records": records}, {"records": records[:1]}):
            effect("span.begin", {"name": "s", "input": {"mock": mock}})
            uuid4()
            effect("span.begin", {"name": "inner"}), effect("span.end", {"ok": True})
            replies.append(effect("span.end", {"ok": True}).get("mockFilter"))
        return replies
    """
    assert home.value(program(body)) == [{"records": [1, 3]}, None]
