"""A fault in a schema, raised where the tool's name is not known."""

from toolcrib.tools.definitions.walking import Place


class SchemaFault(Exception):
    def __init__(self, place: Place, problem: str) -> None:
        super().__init__(f"at {'.'.join(map(str, ('parameters', *place)))}, {problem}")
