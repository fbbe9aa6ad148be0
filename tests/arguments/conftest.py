import itertools

import pytest


@pytest.fixture
def echo(registry):
    """`echo(properties, required=..., **keywords)` registers a tool that returns its arguments."""
    numbers = itertools.count()

    def register(properties, redact=(), **keywords):
        parameters = {"type": "object", "properties": properties, **keywords}
        definition = {"name": f"echo_{next(numbers)}", "description": "Echo.", "parameters": parameters}
        return registry.register(definition, lambda **arguments: arguments, redact=redact).name

    return register


@pytest.fixture
def send(registry, echo):
    """`send(schema, value)` calls a tool whose one parameter, `v`, has that schema."""
    return lambda schema, value, **keywords: registry.execute(echo({"v": schema}, **keywords), {"v": value})
