import pytest

from toolcrib import ToolcribError, toolkits

WEI = {"name": "张伟", "emails": ["wei@b.test"], "phones": ["138 0000 0000"], "organization": "北方贸易"}
BOOKS = {
    "vcard 3": "BEGIN:VCARD\r\nVERSION:3.0\r\nFN:张伟\r\nitem1.EMAIL;TYPE=work:wei@\r\n b.test\r\n"
    "TEL:138 0000 0000\r\nORG:北方贸易;\r\nEND:VCARD\r\n".encode(),
    "vcard 2.1": "BEGIN:VCARD\nVERSION:2.1\nN;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:"
    "=E5=BC=A0;=E4=\n=BC=9F;;;\n"
    "EMAIL;HOME:wei@b.test\nTEL;CELL:138 0000 0000\nORG:北方贸易\nEND:VCARD\n".encode(),
    "typed by hand": "BEGIN:VCARD  \nFN:张伟 \nEMAIL:wei@b.test \nTEL:138 0000 0000 \nORG:北方贸易 \n"
    "END:VCARD \n  \n".encode(),
    "gbk": "姓名,电子邮件地址,手机,公司\r\n张伟,wei@b.test,138 0000 0000,北方贸易\r\n".encode("gbk"),
    "google": "First Name,Last Name,Organization Name,E-mail 1 - Label,E-mail 1 - Value,Phone 1 - Value\n"
    "伟,张,北方贸易,* Work,wei@b.test,138 0000 0000\n".encode("utf-8-sig"),
    "spreadsheet": "Our contacts\n\nName;E-mail Address;Mobile Phone;Company\n;;;\n"
    '"张伟"; wei@b.test ;138 0000 0000;北方贸易\n'.encode("utf-16"),
}


@pytest.fixture
def book(use, tmp_path):
    def book(data):
        (tmp_path / "contacts").write_bytes(data)
        call = use(toolkits.email(maildir=tmp_path, contacts=tmp_path / "contacts"))
        return lambda query: call("search_contacts", query=query).value["contacts"]

    return book


@pytest.mark.parametrize("kind", BOOKS)
def test_exported_address_books_are_read(book, kind):
    find = book(BOOKS[kind])
    assert find("张") == find("北方") == find("13800000000") == find("WEI@") == [WEI]
    assert find("李") == []


def test_the_closest_name_comes_first(book):
    find = book("name,email\nBob,bob@annex.test\nJoanna,jo@a.test\nAnn,a@a.test\nJosé Ruiz,j@a.test".encode())
    assert [contact["name"] for contact in find("ann")] == ["Ann", "Joanna", "Bob"]
    assert [contact["name"] for contact in find("ruiz jose")] == ["José Ruiz"]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"Ann,ann@a.test\n", "header such as"),
        (b"BEGIN:VCARD\nFN:Ann\n", "vCards"),
        (b"BEGIN:VCARD\n???\n", "vCards"),
    ],
)
def test_a_book_that_cannot_be_read_is_refused_at_once(book, data, said):
    with pytest.raises(ToolcribError, match=said):
        book(data)


def test_without_a_book_the_model_is_told_to_ask(use, tmp_path):
    assert "Ask the user" in use(toolkits.email(maildir=tmp_path))("search_contacts", query="Ann").text
