"""Anthropic's limits on images. A refused one stays in the history, and fails every later request too."""

from base64 import b64decode
from collections.abc import Iterator
from copy import deepcopy
from io import BytesIO

from toolcrib.tools.providers.formats.common import Json

_MOST_BYTES = 5 * 2**20 * 3 // 4
"""5 MiB as Base64, the lowest limit among Claude's hosts."""
_MOST_CHARS = 24_000_000
"""Of all images. A request may have 32 MB."""
_MOST_PIXELS = 8000
_FEW, _MOST_PIXELS_OF_MANY, _MOST_IMAGES = 20, 2000, 100


def excess_of(image: bytes) -> str | None:
    if len(image) > _MOST_BYTES:
        return f"it has {len(image):,} bytes, and the limit is {_MOST_BYTES:,}"
    if max(size := _size_of(image)) > _MOST_PIXELS:
        return f"it has {size[0]} x {size[1]} pixels, and the limit is {_MOST_PIXELS} a side"
    return None


def within_limits(messages: list[Json]) -> list[Json]:
    """Where there are too many images for their size, the older ones give way to a note."""
    sizes = [len(block["source"]["data"]) for block in _images_in(messages)]
    if len(sizes) <= _FEW and sum(sizes) <= _MOST_CHARS:
        return messages
    messages, kept, longest, room = deepcopy(messages), 0, 0, _MOST_CHARS
    for block in reversed(list(_images_in(messages))):
        side = max(longest, *_size_of(b64decode(data := block["source"]["data"])))
        if len(data) > room or kept >= (_FEW if side > _MOST_PIXELS_OF_MANY else _MOST_IMAGES):
            _leave_out(block, f"the {kept} images after it leave no room")
        else:
            kept, longest, room = kept + 1, side, room - len(data)
    return messages


def without_latest(messages: list[Json]) -> list[Json] | None:
    """For an image that the API could not read. None if no message has any."""
    messages = deepcopy(messages)
    latest = next(filter(None, (list(_images_in([each])) for each in reversed(messages))), None)
    for block in latest or ():
        _leave_out(block, "the API refused an image in this message")
    return latest and messages


def _images_in(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if block.get("type") == "image" and block["source"].get("type") == "base64":
            yield block
        elif isinstance(content := block.get("content"), list):
            yield from _images_in(content)


def _size_of(data: bytes) -> tuple[int, int]:
    import imagesize

    width, height = imagesize.get(BytesIO(data))
    return width, height


def _leave_out(block: Json, why: str) -> None:
    text = f"[The {block.pop('source')['media_type']} cannot be shown here: {why}.]"
    block.update(type="text", text=text)
