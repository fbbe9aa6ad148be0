"""What each API is known to refuse in its `tools` field, written apart from the code that adapts to it."""

import re

FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
NEVER_STRICT = {"oneOf", "allOf", "not", "if", "default", "uniqueItems", "patternProperties", "propertyNames"}
NEVER_STRICT |= {"contains", "minProperties", "maxProperties", "minLength", "maxLength", "prefixItems"}
HOLD_ONE = {"items", "contains", "additionalProperties", "propertyNames", "not", "if", "then", "else"}
HOLD_ONE |= {"unevaluatedItems", "unevaluatedProperties"}


class Refused(Exception):
    pass


def require(condition, why):
    if not condition:
        raise Refused(why)


def walk(schema, place=()):
    yield place, schema
    for keyword, value in schema.items():
        if keyword in ("properties", "patternProperties", "dependentSchemas", "$defs"):
            children = value.items()
        elif keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
            children = enumerate(value)
        else:
            children = [("", value)] if keyword in HOLD_ONE else []
        for key, child in children:
            if isinstance(child, dict):
                yield from walk(child, (*place, keyword, key))


def _common(tools, schema_key, name, parameter):
    require(len({tool["name"] for tool in tools}) == len(tools), "two tools have one name")
    for tool in tools:
        schema = tool[schema_key]
        require(re.fullmatch(name, tool["name"]), f"illegal name {tool['name']}")
        require(schema["type"] == "object", "the root is not an object")
        used = set()
        for _, node in walk(schema):
            children = [*node.get("properties", {}).values(), *node.get("anyOf", ()), node.get("items", {})]
            is_mcp = schema_key == "inputSchema"
            require(is_mcp or all(isinstance(child, dict) for child in children), "a boolean schema")
            for key in node.get("properties", ()):
                require(re.fullmatch(parameter, key), f"illegal parameter {key}")
            if "$ref" in node:
                used.add(node["$ref"].removeprefix("#/$defs/"))
        require(used == set(schema.get("$defs", ())), "a reference dangles, or a definition is unused")


def _plain_root(schema):
    require(
        not schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum", "$ref"}, "a combinator at the root"
    )


def _closed(schema, formats):
    for place, node in walk(schema):
        require(not node.keys() & NEVER_STRICT, f"{node.keys() & NEVER_STRICT} at {place} is not strict")
        require(node.keys() & {"type", "anyOf", "$ref"}, f"no type at {place}")
        require(node.get("format", "date") in formats, f"the format at {place} is not strict")
        require("array" not in node.get("type", ()) or "items" in node, f"no items at {place}")
        require(
            "object" not in node.get("type", ()) or node["additionalProperties"] is False, "an open object"
        )


def _compiles(schema):
    for _, node in walk(schema):
        for pattern in (node.get("pattern", ""), *node.get("patternProperties", ())):
            try:
                re.compile(pattern)
            except re.error:
                raise Refused(f"{pattern} is not a 'regex'") from None


def _functions(tools):
    _common(tools, "parameters", r"[A-Za-z0-9_-]{1,64}", r"(?s).*")
    for tool in tools:
        _plain_root(tool["parameters"])
        require(isinstance(tool["strict"], bool), "strict is not said")
        nodes = [node for _, node in walk(tool["parameters"])]
        require(all("items" in node for node in nodes if node.get("type") == "array"), "an array lacks items")
        _compiles(tool["parameters"])
        if tool["strict"]:
            _closed(tool["parameters"], FORMATS)
            require(sum(len(node.get("enum", ())) for node in nodes) <= 1000, "too many enum values")
            for node in nodes:
                require(
                    set(node.get("required", ())) == set(node.get("properties", ())), "an optional property"
                )
                require("$ref" not in node or len(node) == 1, "a keyword beside $ref")
                require(not re.search(r"\(\?<?[=!]", node.get("pattern", "")), "a lookaround")


def openai(tools):
    require(len(tools) <= 128, "too many tools")
    _functions([tool["function"] for tool in tools])


def anthropic(tools):
    _common(tools, "input_schema", r"[a-zA-Z0-9_-]{1,64}", r"[a-zA-Z0-9_.-]{1,64}")
    for tool in tools:
        _plain_root(tool["input_schema"])
    strict = [tool["input_schema"] for tool in tools if tool.get("strict")]
    nodes = [node for schema in strict for _, node in walk(schema)]
    for schema in strict:
        _closed(schema, FORMATS | {"uri"})
    for node in nodes:
        require(not node.keys() & {"minimum", "maximum", "pattern", "maxItems"}, "a bound is not strict")
        require(node.get("minItems", 0) <= 1, "minItems above 1")
        require(not ("enum" in node and isinstance(node.get("type"), list)), "an enum beside several types")
    optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes)
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
    require(len(strict) <= 20 and optional <= 24 and unions <= 16, "over the strict limits of a request")


def gemini(tools):
    declarations = [each for tool in tools for each in tool["functionDeclarations"]]
    require(len(declarations) <= 512, "too many declarations")
    # The SDK sends this field under its Python name, which the API reads as well.
    key = "parameters_json_schema" if declarations and "parameters_json_schema" in declarations[0] else None
    key = key or "parametersJsonSchema"
    _common(declarations, key, r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}", r"[A-Za-z_][A-Za-z0-9_]{0,63}")
    refused = {
        "$schema",
        "const",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "discriminator",
        "examples",
        "format",
    }
    for each in declarations:
        _plain_root(each[key])
        _compiles(each[key])
        require(not any(node.keys() & refused for _, node in walk(each[key])), "a keyword Gemini refuses")


def mcp(tools):
    _common(tools, "inputSchema", r"[A-Za-z0-9._-]{1,128}", r"(?s).*")


RULES = {
    "openai": openai,
    "openai-responses": _functions,
    "anthropic": anthropic,
    "gemini": gemini,
    "mcp": mcp,
}
