"""An OpenAPI 2.0 or 3.x document: its references, its server and its operations."""

import re
from collections.abc import Iterator
from typing import Any

from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.tools.definitions.walking import place_of, resolve

Node = dict[str, Any]

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
MALFORMED = (AttributeError, KeyError, TypeError, RecursionError)
"""What a document raises when it has, say, a list where the format wants an object."""


class Document:
    def __init__(self, root: Any) -> None:
        version = str(root.get("openapi") or root.get("swagger")) if isinstance(root, dict) else ""
        if not version.startswith(("2.", "3.")):
            raise ToolcribError("it is not an OpenAPI document: it names no version 2.0 or 3.x")
        if not isinstance(root.get("paths", {}), dict):
            raise ToolcribError("its paths are not an object")
        self.root: Node = root
        self.version = version
        self.is_swagger = version.startswith("2.")

    def target(self, ref: Any) -> Any:
        try:
            return resolve(self.root, str(ref))
        except LookupError:
            if str(ref).startswith("#"):
                raise DefinitionError(f"the reference {ref!r} points at nothing") from None
            raise DefinitionError(
                f"the reference {ref!r} leads out of the document and is never fetched; bundle the document"
            ) from None

    def name(self, ref: str) -> str:
        """The name of what a reference points at."""
        self.target(ref)
        return "".join(place_of(ref)[-1:])

    def follow(self, node: Any) -> Node:
        """The object itself, where `node` may be a reference to it."""
        for _ in range(32):
            if not isinstance(node, dict):
                raise DefinitionError(f"an object was expected where the document has {node!r:.40}")
            if "$ref" not in node:
                return node
            target = self.target(node["$ref"])
            beside = {key: value for key, value in node.items() if key != "$ref"}
            node = target | beside if isinstance(target, dict) else target
        raise DefinitionError("its references go round in a circle")

    def operations(self, skipped: dict[str, str]) -> Iterator[tuple[str, str, Node]]:
        """Each method, path and path item. A path that cannot be read goes into `skipped`."""
        for path, item in self.root.get("paths", {}).items():
            if str(path).startswith("x-"):
                continue
            try:
                item = self.follow(item)
            except DefinitionError as error:
                skipped[str(path)] = str(error)
                continue
            if isinstance(others := item.get("additionalOperations"), dict):
                for method, operation in others.items():
                    skipped[name_of(method, path, operation)] = f"the method {method} is not supported"
            any_methods = (key for key in item if str(key).endswith("-any-method"))  # As API gateways write.
            yield from ((method, str(path), item) for method in (*_METHODS, *any_methods) if method in item)

    def server(self, *holders: Node) -> str:
        """The URL, perhaps relative, that the first of `holders` names, or else the document."""
        root = self.root
        if self.is_swagger:
            schemes = root.get("schemes") or ["https"]
            host = f"{'https' if 'https' in schemes else 'http'}://{root['host']}" if "host" in root else ""
            return f"{host}{root.get('basePath', '/')}"
        for holder in (*holders, root):
            for server in holder.get("servers") or ():
                url = str(server["url"])
                for name, variable in server.get("variables", {}).items():
                    url = url.replace(f"{{{name}}}", str(variable["default"]))
                return url
        return "/"

    def api_keys(self) -> dict[str, str]:
        """Where each API key travels, by the name of its header, query parameter or cookie."""
        schemes = self.root.get("securityDefinitions") or self.root.get("components", {}).get(
            "securitySchemes"
        )
        followed = map(self.follow, (schemes or {}).values())
        return {scheme["name"]: scheme["in"] for scheme in followed if scheme.get("type") == "apiKey"}


def name_of(method: str, path: str, operation: Any) -> str:
    """An operation's id, or one made from its method and path, in the characters that tool names have."""
    given = operation.get("operationId") if isinstance(operation, dict) else None
    return re.sub(r"[^\w-]+", "_", str(given or f"{method} {path}")).strip("_")
