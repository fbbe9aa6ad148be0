"""The arguments of a direct call to a guarded function, with what JSON cannot carry."""

from typing import Any

from toolcrib.definitions.definition import Handler

Json = dict[str, Any]


class DirectArguments(dict[str, Any]):
    """JSON data, which is what gets validated and recorded. The rest never leaves this process."""

    def __init__(self, data: Json, originals: Json, hidden: Json) -> None:
        super().__init__(data)
        self.originals = originals
        """The caller's own objects, under the same keys."""
        self.hidden = hidden
        """Those that are no arguments of the tool, such as `self`."""
        self.error: Exception | None = None
        self.iterator: Any = None
        """What the function returned, if recording it would use it up."""

    def with_originals(self, handler: Handler, sent: Json, values: Json) -> Json:
        """The handler's `values`, with the caller's own objects wherever no check or edit changed them."""
        names = {key: name for name, key in handler.keys.items()}
        own = {}
        for key, original in self.originals.items():
            name = names.get(key, key)
            # Plain data may stand for something else, as text does for a date. Any other object is itself.
            if name in values and key in sent and sent[key] == self[key]:
                if type(original) is not type(self[key]) or original != self[key] or original == values[name]:
                    own[name] = original
        return values | own
