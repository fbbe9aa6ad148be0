"""`inside` and `host`: where a path or a URL leads."""

import ipaddress
import os
import posixpath
import re

from toolcrib.policy.cel.values import UndecidedError

BAD_PATH = (
    "inside() needs absolute paths that start with one / and hold no .., backslash or control character"
)
LINKED_PATH = "a link takes the path into or out of the folder given to inside()"
BAD_URL = "host() needs a URL such as https://example.com/, with a plainly written host and no user name"

_URL = re.compile(
    r"[a-zA-Z][a-zA-Z0-9+.-]*://(?:\[([0-9a-fA-F:]+)\]|([^\s/?#:@]+))(?::[0-9]{1,5})?(?:[/?#]|\Z)"
)
_DOMAIN = re.compile(r"(?:[a-z0-9_-]+\.)*(?!(?:[0-9]+|0x[0-9a-f]*)\Z)[a-z0-9_-]+")
_PATH = re.compile(r"/(?!/)[^\\\x00-\x1f\x7f]{0,4095}")


def inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or below it. A doubtful path is undecided: false would pass `!inside()`."""
    if not all(_PATH.fullmatch(each) and ".." not in each.split("/") for each in (path, folder)):
        raise UndecidedError(BAD_PATH)
    # The path may be another machine's, so the links of this one can only raise a doubt.
    real_folder = os.path.realpath(folder)
    answer = _is_below(path, folder) or _is_below(path, real_folder)
    if answer != _is_below(os.path.realpath(path), real_folder):
        raise UndecidedError(LINKED_PATH)
    return answer


def _is_below(path: str, folder: str) -> bool:
    return (posixpath.normpath(path) + "/").startswith(posixpath.normpath(folder).rstrip("/") + "/")


def host(url: str) -> str:
    """A URL's host in lower-case ASCII. It is undecided where clients might read different hosts."""
    if match := _URL.match(url):
        try:
            if match[1]:
                address = ipaddress.IPv6Address(match[1])
                if address.ipv4_mapped is None:
                    return str(address)
            else:
                name = match[2].lower()
                encoded = name.encode("idna")
                if not _DOMAIN.fullmatch(encoded.decode()):
                    return str(ipaddress.IPv4Address(name))
                # The versions of IDNA disagree on characters that do not survive the round trip, such as ß.
                if match[2].isascii() or (encoded.decode("idna") == name and not name.isascii()):
                    return encoded.decode()
        except ValueError:
            pass
    raise UndecidedError(BAD_URL)
