"""The manual's examples run and print what it says, and its site leaves nothing out.

`make docs` checks the links inside docs/.
"""

import json
import re
import subprocess
import sys
import tomllib
from importlib import import_module

import griffe
import pytest

from tests.release.surface import MODULES, RETURNED
from tests.support import ROOT
from toolcrib import Policy, Quota, Require, Rule

DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("README*.md"), *DOCS.rglob("*.md")])
EXAMPLE = re.compile(
    r"(<!-- not run: .+ -->\n+)?^```python\n((?s:.*?))^```\n(?:\n*```text\n((?s:.*?))^```)?", re.M
)

# A page's blocks share one module. A marker line parts what each of them prints.
RUNNER = """
import json, sys
for _number, _code in enumerate(json.load(sys.stdin)):
    open(f"example_{_number}.py", "w", encoding="utf-8").write(_code)
    exec(compile(_code, f"example_{_number}.py", "exec"))
    print("<end of example>")
"""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def examples(page):
    return [
        (code, shown)
        for skipped, code, shown in EXAMPLE.findall(page.read_text(encoding="utf-8"))
        if not skipped
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_run_and_print_what_is_shown(page, tmp_path):
    codes, shown = zip(*examples(page), strict=True)
    command = [sys.executable, "-X", "utf8", "-c", RUNNER]
    done = subprocess.run(
        command, cwd=tmp_path, input=json.dumps(codes), capture_output=True, encoding="utf-8"
    )
    assert done.returncode == 0, done.stderr
    for expected, printed in zip(shown, done.stdout.split("<end of example>\n")[:-1], strict=True):
        assert printed.strip() == expected.strip() or not expected


@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")), ids=name_of)
def test_links_outside_the_site_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def pages_in(nav):
    if isinstance(nav, str):
        return [nav]
    return [page for each in (nav.values() if isinstance(nav, dict) else nav) for page in pages_in(each)]


def test_the_sites_navigation_holds_every_page_once():
    nav = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]
    assert sorted(DOCS / page for page in pages_in(nav)) == sorted(DOCS.rglob("*.md"))


def test_the_api_reference_holds_every_public_name():
    listed = re.findall(r"^::: (\S+)", prose(DOCS / "reference/python.md"), re.M)
    assert {*MODULES, *(f"{kind.__module__}.{kind.__name__}" for kind in RETURNED)} <= set(listed)

    # The site reads the source without running it, and so would miss a name that is only imported lazily.
    source = griffe.load("toolcrib", search_paths=[ROOT / "src"]).modules_collection
    for module in MODULES:
        for name in import_module(module).__all__:
            assert source[f"{module}.{name}"].kind in {griffe.Kind.CLASS, griffe.Kind.FUNCTION}, name


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "\n[[policy." in page.read_text(encoding="utf-8")],
    ids=name_of,
)
def test_policies_in_toml_are_accepted(page):
    for block in re.findall(r"^```toml\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if "[[policy." in block:
            table = tomllib.loads(block)["policy"]
            for key, kind in {"require": Require, "quotas": Quota, "rules": Rule}.items():
                table[key] = [kind(**entry) for entry in table.get(key, [])]
            policy = Policy(**table)
            assert len([*policy.require, *policy.quotas, *policy.rules]) == block.count("[[policy.")
