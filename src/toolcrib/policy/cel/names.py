"""The names that a condition has without defining them."""

FIELDS = {
    "caller": ("id", "roles", "tenant", "attributes"),
    "tool": ("name", "risk", "labels"),
    "earlier": ("args", "result"),
}
FACTS = ("args", *FIELDS, "now", "user_messages")
TYPES = (
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
)
RESERVED = frozenset(
    {*FACTS, *TYPES, "calls", "cel", "dyn", "google", "lists", "math", "optional", "strings", "trusted"}
)
