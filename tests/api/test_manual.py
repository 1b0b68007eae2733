import re

from tests.support.shared import ROOT

MANUAL = (ROOT / "docs/http-api.md").read_text()


def test_the_manual_names_every_part_of_every_route_and_no_other(api):
    served = {}
    for path in api.get("/openapi.json").json()["paths"]:
        if found := re.match(r"(/v1/\w+)(.*)", path):
            served.setdefault(found[1], set()).update(re.findall(r"/([a-z-]+)", found[2]))
    rows = re.findall(r"^\| `(/v1/\w+)` (.*)", MANUAL, re.MULTILINE)
    assert {path: set(re.findall(r"`([a-z-]+)`", rest)) for path, rest in rows} == served


def test_the_manuals_error_codes_are_the_sources():
    tops = ("api", "services", "workers")
    source = "".join(path.read_text() for top in tops for path in (ROOT / top).rglob("*.py"))
    rows = re.findall(r"^\|.*", MANUAL.partition("## Errors")[2], re.MULTILINE)
    codes = re.findall(r"`([a-z-]+)`", "".join(rows))
    assert len(codes) > 20
    assert [code for code in codes if f'"{code}"' not in source] == []
