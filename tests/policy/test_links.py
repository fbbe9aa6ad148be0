"""`links`: whatever a chat or mail program would link."""

import pytest

from toolcrib import Policy, Require, ToolRegistry

URL = "https://example.com/a"


@pytest.fixture(scope="module")
def links():
    found = []

    def note(arguments, facts):
        found[:] = facts.links(arguments["text"])
        return True

    with ToolRegistry(policy=Policy(require=[Require(that=note)])) as registry:
        registry.register(lambda text: "", name="post")
        yield lambda text: found[:] if registry.execute("post", {"text": text}).status == "ok" else None


@pytest.mark.parametrize(
    "text",
    [
        *("See {}.", "({})", "<{}>", "'{}', twice: {}", "**{}**", "_{}_", "`{}`", "x={}"),
        *("[a]({})", "![a]({} 'title')", "[a]\n\n[a]: {}", "[{}]({})"),
        *(
            '<a href="{}">a</a>',
            "<img alt='>' src={}>",
            '<!--> <a href="{}">',
            "<p style='background:url({})'>",
        ),
        *("请看{}。", "请看{}谢谢", "（{}）", "《{}》，好", "“{}”！", "【{}】、{}；"),
    ],
)
def test_a_url_is_found_whole_and_once_however_it_is_set(links, text):
    assert links(text.replace("{}", URL)) == [URL]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask li.na@example.com, or www.example.org/a_(b).", ["li.na@example.com", "www.example.org/a_(b)"]),
        ("发给bob@example.com.然后访问example.cn了解", ["bob@example.com", "example.cn"]),
        ("https://example.com/x和https://example.org/y", ["https://example.com/x", "https://example.org/y"]),
        (
            "https://example.com/wiki/北京，https://例子.中国/?q=天气",
            ["https://example.com/wiki/北京", "https://例子.中国/?q=天气"],
        ),
        ("[Mail](mailto:bob@example.com)", ["bob@example.com"]),
        ("<a href='https://example.com/?a=1&amp;copy=2'>a</a>", ["https://example.com/?a=1&copy=2"]),
        ("[a](javascript:go) ![b](//example.com/p) app://x", ["//example.com/p", "app://x", "javascript:go"]),
        ("https://example.com@example.net", ["https://example.com@example.net"]),
        ("10.0.0.1, http://2130706433/ and a.onion", ["10.0.0.1", "http://2130706433/", "a.onion"]),
        ("a&#46;com b\\.com c<b></b>.com d．com", ["a.com", "b.com", "c.com", "d.com"]),
        ("data." * 30 + "example.net", ["data." * 30 + "example.net"]),
        ("At 10:30, e.g. v1.2.3 of report.docx, 3.14 and/or <b>more</b>. 你好。[a](#top)", []),
        (["a.com", {"b": "c.com"}, None, 5], ["a.com", "c.com"]),
    ],
)
def test_links_are_listed_as_written(links, text, expected):
    assert sorted(links(text)) == sorted(expected)


def test_a_text_beyond_the_budget_is_undecided(links):
    assert links("a " * 300_000) is None


@pytest.mark.parametrize(
    "rest", ["，@3232235777/", "的/../../b", "?秘密", "。evil。com", "年报告.pdf", "\\@b"]
)
def test_a_link_is_not_cut_short_where_more_of_it_may_follow(links, rest):
    assert links(URL + rest)[0] == URL + rest


@pytest.mark.parametrize(
    ("text", "link"),
    [
        ("mailto:bob@example.com?bcc=x%40b%2Ecom", "mailto:bob@example.com?bcc=x%40b%2Ecom"),
        ("| a |\n|-|\n| `a | ![x](//3232235777/) | b` |", "//3232235777/"),
        (">" * 200 + "![x](http:3232235777)", "http:3232235777"),
        ("<p style='background:url(//b%2ecom/)'>", "//b%2ecom/"),
        ('<meta http-equiv=refresh content="0;url=//3232235777/">', "//3232235777/"),
        ("Call tel:+123456.", "tel:+123456"),
        ("s3://bucket/x", "s3://bucket/x"),
        ("**bob@example.com**", "bob@example.com"),
        ("`https://example.com/a_(b)`", "https://example.com/a_(b)"),
    ],
)
def test_unusual_links_are_found(links, text, link):
    assert links(text) == [link]


def test_chinese_that_runs_into_a_bare_domain_may_be_part_of_it(links):
    assert links("好，恶意example.com/a。") == ["example.com/a", "恶意example.com/a"]
    assert links("访问www.example.com。访问https://example.org。") == [
        "www.example.com",
        "https://example.org",
    ]
