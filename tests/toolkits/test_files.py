import codecs
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolcrib import Policy, Principal, Require, ToolRegistry, toolkits

NOTE = "会议纪要\n退款在七天内处理，请联系客服。\nretries = 1\n"
FORMS = [
    ("utf-8", b""),
    ("utf-8", codecs.BOM_UTF8),
    ("gbk", b""),
    ("utf-16-le", codecs.BOM_UTF16_LE),
    ("utf-16-be", codecs.BOM_UTF16_BE),
]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root" / "src").mkdir(parents=True)
    (tmp_path / "root" / "src" / "app.py").write_text("a = 1\nb = 1\n")
    (tmp_path / "root-private").mkdir()
    (tmp_path / "root-private" / "secret.txt").write_text("hunter2")
    return tmp_path / "root"


@pytest.fixture
def call(use, root):
    return use(toolkits.files(root))


def pages(call, path):
    offset = 0
    while True:
        text = call("read_file", path=path, offset=offset).text
        assert len(text) < 17_000
        if not (more := re.search(r"\n\[\d+ more bytes. Read on with offset=(\d+).\]$", text)):
            yield text
            return
        yield text[: more.start()]
        offset = int(more[1])


def test_writing_listing_reading_and_editing(call, root):
    assert call("write_file", path="笔记/新/计划.md", content="第一步\n").status == "ok"
    assert call("list_files").text == "src/\n笔记/"
    assert call("list_files", pattern="**/*.MD").text == "笔记/新/计划.md (10 bytes)"
    assert call("edit_file", path="笔记/新/计划.md", old_text="一", new_text=r"\1二").status == "ok"
    assert call("read_file", path="src/../笔记/新/计划.md").text == "第\\1二步\n"
    assert call("read_file", path=str(root / "src/app.py"), line=2).text == "b = 1\n"


def test_changes_wait_for_approval(registry, root):
    registry.register_all(toolkits.files(root))
    assert registry.execute("write_file", {"path": "src/app.py", "content": ""}).status == "pending"
    assert registry.approvals.pending()[0].note == "Overwrites an existing file."
    assert (root / "src/app.py").read_text() == "a = 1\nb = 1\n"


def test_read_only_offers_no_way_to_write(use, root):
    assert use(toolkits.files(root, read_only=True))("write_file", path="a", content="").status == "not_found"


@pytest.mark.parametrize(
    "path",
    [
        "../root-private/secret.txt",
        "src/../../root-private/secret.txt",
        "{outside}/secret.txt",
        "link",
        "door/secret.txt",
        "hard",
    ],
)
def test_no_path_or_link_leads_outside(call, root, path):
    outside = root.with_name("root-private")
    (root / "link").symlink_to(outside / "secret.txt")
    (root / "door").symlink_to("../root-private")
    (root / "hard").hardlink_to(outside / "secret.txt")
    path = path.format(outside=outside)
    assert call("read_file", path=path).status == "denied"
    assert call("write_file", path=path, content="x").status == "denied"
    assert call("edit_file", path=path, old_text="hunter", new_text="x").status == "denied"
    assert (outside / "secret.txt").read_text() == "hunter2"


def test_nothing_outside_is_listed_or_created(call, root):
    (root / "door").symlink_to("../root-private")
    (root / "dangling").symlink_to("../root-private/new.txt")
    assert call("list_files", path="door").status == call("list_files", path="..").status == "denied"
    assert call("list_files", pattern="secret*").text == "No files."
    for path in ("dangling", "door/new/a.txt"):
        assert call("write_file", path=path, content="x").status == "denied"
    assert [path.name for path in root.with_name("root-private").iterdir()] == ["secret.txt"]


def test_a_link_swapped_in_after_the_check_leads_nowhere(call, root, monkeypatch):
    (root / "docs").mkdir()
    realpath = os.path.realpath

    def check_then_swap(path, **options):
        resolved = realpath(path, **options)
        if resolved.endswith("docs/secret.txt"):
            (root / "docs").rmdir()
            (root / "docs").symlink_to("../root-private")
        return resolved

    monkeypatch.setattr(os.path, "realpath", check_then_swap)
    result = call("read_file", path="docs/secret.txt")
    assert (root / "docs/secret.txt").read_text() == "hunter2"
    assert result.status != "ok"


def test_a_link_that_stays_inside_works_and_stays_a_link(call, root):
    (root / "main.py").symlink_to("src/app.py")
    assert call("edit_file", path="main.py", old_text="a = 1", new_text="a = 2").status == "ok"
    assert (root / "main.py").is_symlink()
    assert (root / "src/app.py").read_text() == "a = 2\nb = 1\n"


def test_excluded_names_are_out_of_reach(call, use, root):
    (root / "src/.env").write_text("KEY=1")
    (root / "settings").symlink_to("src/.env")
    assert ".env" not in call("list_files", pattern="*").text
    assert call("read_file", path="src/.env").status == call("read_file", path="settings").status == "denied"
    assert call("write_file", path=".GIT/hooks/pre-commit", content="x").status == "denied"
    added = use(toolkits.files(root, exclude=["*.py"]))
    assert (
        added("read_file", path="src/.env").status == added("read_file", path="src/app.py").status == "denied"
    )
    assert use(toolkits.files(root, exclude=["!.env"]))("read_file", path="src/.env").text == "KEY=1"


def test_the_policy_sees_the_path_that_will_be_opened(root):
    (root / "docs").mkdir()
    (root / "docs/shared").symlink_to("../src")
    that = f"args.path.startsWith('docs/') || inside(args.path, '{root}/docs')"
    with ToolRegistry(policy=Policy(threshold="never", require=[Require(that=that)])) as registry:
        registry.register_all(toolkits.files(root))
        for start in ("", f"{root}/"):
            paths = ["docs/shared/a", "docs/shared/../b", "src/../docs/c"]
            results = [
                registry.execute("write_file", {"path": start + each, "content": ""}) for each in paths
            ]
            assert [each.status for each in results] == ["denied", "denied", "ok"]


def test_a_link_made_after_the_approval_is_not_followed(registry, root):
    registry.register_all(toolkits.files(root))
    asked = registry.execute("write_file", {"path": "./docs/app.py", "content": "x"})
    assert registry.approvals.get(asked.id).arguments["path"] == "docs/app.py"
    registry.approvals.approve(asked.id, by=Principal("mei", ["approver"]))
    (root / "docs").symlink_to("src")
    assert registry.resume(asked.id).status == "denied"
    assert (root / "src/app.py").read_text() == "a = 1\nb = 1\n"


@pytest.mark.parametrize("text", ["Don’t pay 5", "Größe 5", "Müller owes 5"])
def test_windows_1252_is_read_and_edited_as_it_is(call, root, text):
    (root / "a.txt").write_text(text, "cp1252")
    assert call("read_file", path="a.txt").text == text
    call("edit_file", path="a.txt", old_text="5", new_text="5 € in Zürich")
    assert (root / "a.txt").read_bytes() == f"{text} € in Zürich".encode("cp1252")


def test_what_is_not_a_text_file_is_refused_without_naming_the_root(call, root):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    (root / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1" + bytes(range(256)))
    expected = {"pipe": "regular", "loop": "regular", "a.png": "binary", "src": "folder", "": "folder"}
    expected |= {"absent": "nothing at", "a\0b": "NUL", "a.png/x": "as if", "x" * 300: "too long"}
    for path, said in expected.items():
        result = call("read_file", path=path)
        assert said in result.text
        assert str(root) not in result.text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("codec", "mark"), FORMS)
def test_encoding_and_line_ends_survive_changes(call, root, codec, mark, line_end):
    def saved(text):
        return mark + text.replace("\n", line_end).encode(codec)

    (root / "a.txt").write_bytes(saved(NOTE))
    assert call("read_file", path="a.txt").text == NOTE
    assert call("read_file", path="a.txt", line=3).text == "retries = 1\n"
    call("edit_file", path="a.txt", old_text="客服。\nretries", new_text="经理。\n\n重试")
    assert (root / "a.txt").read_bytes() == saved(NOTE.replace("客服。\nretries", "经理。\n\n重试"))
    call("write_file", path="a.txt", content=NOTE)
    assert (root / "a.txt").read_bytes() == saved(NOTE)


def test_a_byte_order_mark_settles_the_encoding_of_a_damaged_file(call, root):
    (root / "a.txt").write_bytes(codecs.BOM_UTF8 + "订单".encode() + b"\xff")
    assert call("read_file", path="a.txt").text == "订单\ufffd"


def test_mixed_line_ends_outside_the_edit_are_kept(call, root):
    (root / "a.txt").write_bytes(b"a\r\nb\nc\r\nd")
    call("edit_file", path="a.txt", old_text="c", new_text="x\ny")
    assert (root / "a.txt").read_bytes() == b"a\r\nb\nx\r\ny\r\nd"


def test_an_edit_needs_one_exact_match(call, root):
    assert "not in the file" in call("edit_file", path="src/app.py", old_text="c", new_text="").text
    assert "occurs 2 times" in call("edit_file", path="src/app.py", old_text="1", new_text="2").text
    call("edit_file", path="src/app.py", old_text="1", new_text="3", replace_all=True)
    assert (root / "src/app.py").read_text() == "a = 3\nb = 3\n"


def test_edits_side_by_side_all_land(call, root):
    (root / "a.txt").write_text("".join(f"<{n}>" for n in range(8)))
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(lambda n: call("edit_file", path="a.txt", old_text=f"<{n}>", new_text=f"{n};"), range(8))
        )
    assert (root / "a.txt").read_text() == "0;1;2;3;4;5;6;7;"


def test_permissions_are_kept_and_respected(call, root):
    (root / "src/app.py").chmod(0o750)
    call("write_file", path="src/app.py", content="x")
    assert (root / "src/app.py").stat().st_mode & 0o777 == 0o750
    (root / "src/app.py").chmod(0o444)
    assert call("write_file", path="src/app.py", content="y").status == "denied"


def test_a_failed_write_leaves_the_old_file_and_no_litter(call, root, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    assert "No space" in call("write_file", path="src/app.py", content="x").text
    assert [path.read_text() for path in (root / "src").iterdir()] == ["a = 1\nb = 1\n"]


@pytest.mark.parametrize("text", [NOTE * 1500, "x" + "退款在七天内处理" * 5000], ids=["lines", "one line"])
@pytest.mark.parametrize(("codec", "mark"), FORMS)
def test_pages_add_up_to_the_file(call, root, codec, mark, text):
    (root / "a.txt").write_bytes(mark + text.replace("\n", "\r\n").encode(codec))
    read = list(pages(call, "a.txt"))
    assert len(read) > 3
    assert "".join(read) == text


@pytest.mark.parametrize("codec", ["utf-8", "gbk", "utf-16"])
def test_chinese_deep_in_a_big_log_is_read(call, root, codec):
    (root / "a.log").write_text("all is well\n" * 200_000 + NOTE * 3, codec)
    assert call("read_file", path="a.log", line=200_001).text == NOTE * 3
    assert call("read_file", path="a.log", line=300_000).status == "invalid"
    assert call("read_file", path="a.log", offset=10**9).status == "invalid"


def test_a_long_listing_is_paged(call, root):
    for n in range(510):
        (root / "src" / f"{n:03}").touch()
    assert call("list_files", path="src").text.endswith(
        "src/499 (0 bytes)\n[There are more. Read on with offset=500.]"
    )
    assert call("list_files", path="src", offset=500).text.startswith("src/500 ")


@given(st.text("aé中😀 \n", min_size=1, max_size=9), st.integers(0, 5))
@settings(max_examples=20)
def test_utf_8_is_never_misread_wherever_a_page_ends(tmp_path_factory, unit, lead):
    folder, text = tmp_path_factory.mktemp("pages"), "x" * lead + unit * (40_000 // len(unit))
    (folder / "a.txt").write_text(text, "utf-8")
    with ToolRegistry() as registry:
        registry.register_all(toolkits.files(folder))
        assert "".join(pages(lambda name, **values: registry.execute(name, values), "a.txt")) == text


LOOK_ALIKES = [
    ("9.15\u202fAM", "9.15 AM"),
    ("a\u00a0b", "a b"),
    ("会议\u3000纪要", "会议 纪要"),
    ("cafe\u0301", "caf\u00e9"),
    ("\u1112\u1161\u11ab", "\ud55c"),
    ("d\u2019écran", "d'écran"),
    ("\u2f2f资", "工资"),
    ("plan\u200b", "plan"),
]


@pytest.mark.parametrize(("on_disk", "typed"), [*LOOK_ALIKES, ("caf\u00e9", "cafe\u0301")])
def test_a_look_alike_is_refused_with_a_spelling_that_opens_the_file(call, root, on_disk, typed):
    (root / on_disk).mkdir()
    (file := root / on_disk / "a").write_text("one")
    if (root / typed).exists():
        pytest.skip("This file system takes the two for one name.")
    for name, more in [("read_file", {}), ("write_file", {"content": "twin"})]:
        refused = call(name, path=f"{typed}/a", **more)
        assert refused.status == "invalid" and not (root / typed).exists()
    exact = refused.text.rpartition("Send this: ")[2]
    assert call("list_files", pattern=f"{typed}/a").text.startswith(f"{exact} (3 bytes)")
    assert call("edit_file", path=exact, old_text="one", new_text="two").status == "ok"
    assert file.read_text() == call("read_file", path=str(root / exact)).text == "two"


@pytest.mark.parametrize(("on_disk", "typed"), LOOK_ALIKES)
def test_a_path_that_a_rule_denies_is_denied_in_either_spelling_of_the_rule(root, on_disk, typed):
    (root / on_disk).write_text("hunter2")

    def read(denied, path):
        require = Require(tool="read_file", that=f"args.path != {json.dumps(denied)}", message="No.")
        with ToolRegistry(policy=Policy(require=[require])) as registry:
            registry.register_all(toolkits.files(root))
            listed = registry.execute("list_files", {"pattern": typed}).text.split(" (")[0]
            assert "\\u{" in listed  # So the rule's author can see that it is not the plain name.
            return registry.execute("read_file", {"path": path or listed})

    assert read(typed, typed).status == read(on_disk, on_disk).status == read(on_disk, "").status == "denied"
    assert (root / typed).exists() or read(on_disk, typed).status == "invalid"


def test_a_list_keeps_chinese_quotes_and_decomposed_korean_readable(call, root):
    for name in ("“十四五”规划", "\u1112\u1161\u11ab"):
        (root / name).touch()
    listed = call("list_files").text
    assert "“十四五”规划 (0 bytes)" in listed and "(0 bytes) [\ud55c]" in listed
    assert r"\u{201C}十四五\u{201D}" in call("read_file", path='"十四五"规划').text


@pytest.mark.parametrize("names", [*LOOK_ALIKES, ("a\\u{202F}b", "a\u202fb"), ("a\nb", "a\\nb")])
def test_names_that_look_the_same_are_listed_apart_and_each_opens_its_own_file(use, tmp_path, names):
    for number, name in enumerate(names):
        (tmp_path / f"{name}.txt").write_text("tea " * (number + 1))
    call = use([*toolkits.files(tmp_path), *toolkits.search(tmp_path)])
    listed = dict(line.split(" [")[0].split(" (")[::-1] for line in call("list_files").text.split("\n"))
    odd, plain = listed["4 bytes)"], listed["8 bytes)"]
    assert "\\u{" in odd and odd != plain
    assert [call("read_file", path=each).text for each in (odd, plain)] == ["tea ", "tea tea "]
    assert {each["source"] for each in call("search", query="tea").value["passages"]} == {odd, plain}


def test_a_name_that_looks_like_two_others_is_refused_with_their_spellings(call, root):
    for name in ("a\u202fb", "a\u00a0b"):
        (root / name).write_text("kept")
    for result in (call("read_file", path="a b"), call("write_file", path="a b", content="")):
        assert result.status == "invalid" and r"a\u{00A0}b, a\u{202F}b" in result.text
    assert not (root / "a b").exists()


def test_a_listed_name_that_is_not_utf_8_is_refused_and_gets_no_twin(call, root):
    (root / "src" / os.fsdecode("报告.txt".encode("gbk"))).touch()
    listed = call("list_files", pattern="*.txt").text.split(" (")[0]
    result = call("write_file", path=listed, content="")
    assert result.status == "invalid" and "not valid UTF-8" in result.text
    assert len(list((root / "src").iterdir())) == 2


def test_no_spelling_of_a_name_gets_past_the_exclusions_or_the_root(use, root):
    for name in (".env", "cafe\u0301.txt", "pay\u00a0roll"):
        (root / name).write_text("hunter2")
    (root / "way\u00a0out").symlink_to(root.parent / "root-private")
    call = use(toolkits.files(root, exclude=["caf\u00e9*", "pay roll"]))
    for path in (
        *(".e\u200bnv", r"\u{002E}env", "cafe\u0301.txt", "pay\u00a0roll", "pay roll"),
        *("way\u00a0out/secret.txt", r"\u{002E}.\u{002F}root-private/secret.txt"),
    ):
        assert call("read_file", path=path).status == "denied", path
    assert call("read_file", path="way out/secret.txt").status == "invalid"
    assert "caf" not in call("list_files").text


@pytest.mark.parametrize(
    ("exclude", "hidden"),
    [
        (["*.log", "!ok.log"], {"ok\u200b.log"}),
        (["*\u200b*"], {"ok\u200b.log"}),
        (["*[a\u2010z]*"], {"cafe\u0301"}),
        (["cafe*"], {"cafe\u0301"}),
        (["!a b.key"], set()),
    ],
)
def test_look_alikes_loosen_no_exclusion_and_hide_no_other_file(use, tmp_path, exclude, hidden):
    names = {"ok.log", "ok\u200b.log", "cafe\u0301", "a\u00a0b.key"}
    for name in names:
        (tmp_path / name).touch()
    call = use(toolkits.files(tmp_path, exclude=exclude))
    denied = {name for name in names if call("read_file", path=name).status == "denied"}
    assert denied == hidden | {"a\u00a0b.key"}
    assert "00A0" not in call("read_file", path="a b.key").text


def test_a_search_for_an_invisible_mark_finds_only_the_names_that_have_it(call, root):
    (root / "a\u200b").touch()
    assert call("list_files", pattern=r"*\u{200B}*").text == r"a\u{200B} (0 bytes)"


def test_the_approver_is_told_the_exact_name_and_a_twin_made_since_stops_the_write(registry, root):
    registry.register_all(toolkits.files(root))
    (root / "a\u202fb").write_text("old")
    edit = registry.execute("edit_file", {"path": r"a\u{202F}b", "old_text": "old", "new_text": "new"})
    write = registry.execute("write_file", {"path": "c d", "content": "new"})
    approval = registry.approvals.get(edit.id)
    assert approval.arguments["path"] == "a\u202fb" and r"a\u{202F}b" in approval.note
    for name in ("a b", "c\u202fd"):
        (root / name).write_text("old")
    for each in (edit, write):
        registry.approvals.approve(each.id, by=Principal("operator", roles=["approver"]))
    assert [registry.resume(each.id).status for each in (edit, write)] == ["ok", "invalid"]
    assert [(root / name).read_text() for name in ("a\u202fb", "a b", "c\u202fd")] == ["new", "old", "old"]
    assert not (root / "c d").exists()
