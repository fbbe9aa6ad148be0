"""An address book, from a vCard or CSV file."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from toolcrib.base.errors import ToolcribError, needs_extra
from toolcrib.base.text import read_text

_ADDRESS = re.compile(r"[^\s<>,;:\"，；]+@[^\s<>,;:\"，；]+")
# Column titles as Google, Outlook, Thunderbird and Chinese mail services export them, less spaces and signs.
_TITLES = {
    "email": r"(primary|secondary|work|home)?e?mail\d*(address|value)?\d*|(电子)?(邮箱|邮件)\d*(地址)?\d*",
    "name": r"(full|display|contact)?name|姓名|名称|联系人(姓名)?|显示名称?",
    "given": r"(first|given)name|名|名字",
    "family": r"(last|family|sur)name|姓|姓氏",
    "organization": r"company(name)?|organi[sz]ation\d*(name)?|公司(名称)?|单位",
    "phone": r"(mobile|home|business|work)?(phone|tel|telephone|mobile)\d*(number|value)?"
    r"|(手机|(移动|联系)?电话)(号码?)?",
}


class Contact(TypedDict):
    name: str
    emails: list[str]
    phones: list[str]
    organization: str


def read_contacts(path: Path) -> list[Contact]:
    text = read_text(path)
    if not text.strip():
        return []
    is_vcard = re.search(r"^BEGIN:VCARD", text, re.IGNORECASE | re.MULTILINE)
    return list(_from_vcard(text, path) if is_vcard else _from_csv(text, path))


def find(contacts: list[Contact], query: str) -> list[Contact]:
    """Those that hold every word of `query`. Whole names come first, then names, then the other fields."""
    words = [_folded(word) for word in query.split()]

    def holds(*fields: str) -> bool:
        text = "\n".join(map(_folded, fields))
        return all(word in text for word in words)

    found = [c for c in contacts if holds(c["name"], c["organization"], *c["emails"], *c["phones"])]
    return sorted(found, key=lambda c: (_folded(c["name"]) != _folded(query), not holds(c["name"])))


def _folded(text: str) -> str:
    """Without case, accents or spaces: 张 三 is 张三, and José is jose."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(c for c in letters if not c.isspace() and not unicodedata.combining(c))


def _full_name(given: str, family: str) -> str:
    chinese = re.fullmatch(r"[\u3400-\u9fff]+", family + given)
    return family + given if chinese else f"{given} {family}".strip()


def _from_vcard(text: str, path: Path) -> Iterator[Contact]:
    with needs_extra("toolkits"):
        import vobject

    # Spaces at the end of any other line may belong to a folded value.
    text = re.sub(r"(?im)^((?:BEGIN|END):VCARD|)[ \t]+$", r"\1", text)
    try:
        for card in vobject.readComponents(text, allowQP=True):
            if card.name != "VCARD":
                continue
            values = {key: [line.value for line in lines] for key, lines in card.contents.items()}
            names = values.get("fn", []) + [
                _full_name(str(n.given), str(n.family)) for n in values.get("n", [])
            ]
            yield Contact(
                name=next(filter(None, names), "").strip(),
                emails=_ADDRESS.findall(" ".join(values.get("email", []))),
                phones=[phone.strip().removeprefix("tel:") for phone in values.get("tel", [])],
                organization=" ".join(values.get("org", [[]])[0]).strip(),
            )
    except (vobject.base.VObjectError, ValueError, LookupError) as error:
        raise ToolcribError(f"Cannot read the vCards in {path}: {error}") from error


def _from_csv(text: str, path: Path) -> Iterator[Contact]:
    try:
        kinds, rows = _table(text, path)
    except csv.Error as error:
        raise ToolcribError(f"Cannot read the contacts in {path}: {error}.") from error
    for row in rows:
        cells: dict[str | None, list[str]] = {kind: [] for kind in (*_TITLES, None)}
        for kind, cell in zip(kinds, row, strict=False):
            cells[kind] += filter(None, [" ".join(cell.split())])
        first = {kind: next(iter(values), "") for kind, values in cells.items()}
        emails = _ADDRESS.findall(" ".join(cells["email"]))
        if (emails or cells["phone"]) and list(map(_kind, row)) != kinds:
            name = first["name"] or _full_name(first["given"], first["family"])
            yield Contact(name=name, emails=emails, phones=cells["phone"], organization=first["organization"])


def _table(text: str, path: Path) -> tuple[list[str | None], list[list[str]]]:
    """What each column holds, and the rows. The header and delimiter are those that name most columns."""
    best: list[str | None] = []
    rows: list[list[str]] = []
    for delimiter in ",;\t|":
        table = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True))
        for place, row in enumerate(table[:20]):
            kinds = list(map(_kind, row))
            if "email" in kinds and sum(map(bool, kinds)) > sum(map(bool, best)):
                best, rows = kinds, table[place + 1 :]
    if not best:
        raise ToolcribError(
            f"Cannot read the contacts in {path}: it is neither vCard nor CSV with a header such as "
            "name,email or 姓名,邮箱."
        )
    return best, rows


def _kind(title: str) -> str | None:
    plain = re.sub(r"[\W_]", "", _folded(title))
    return next((kind for kind, pattern in _TITLES.items() if re.fullmatch(pattern, plain)), None)
