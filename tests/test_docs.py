"""The manual's examples run, and print what it says they do."""

import json
import re
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT
from toolcrib.sources.config import Config

PAGES = sorted(
    page for pattern in ("README*.md", "docs/**/*.md", "examples/*.md") for page in ROOT.glob(pattern)
)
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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readmes = "".join(map(prose, ROOT.glob("README*.md")))
    assert [name for name in map(name_of, PAGES) if f"]({name}" not in readmes] == []


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "\n[[policy." in page.read_text(encoding="utf-8")],
    ids=name_of,
)
def test_policies_in_toml_are_accepted(page):
    for block in re.findall(r"^```toml\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if "[[policy." in block:
            policy = Config(page, tomllib.loads(block)).policy()
            assert len([*policy.require, *policy.quotas, *policy.rules]) == block.count("[[policy.")
