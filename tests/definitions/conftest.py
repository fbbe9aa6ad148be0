import pytest


@pytest.fixture
def call(registry):
    """`call(name, **arguments)` gives what the handler returned, and fails the test on any other outcome."""

    def call(name, /, **arguments):
        result = registry.execute(name, arguments)
        assert result.status == "ok", result.text
        return result.value

    return call


@pytest.fixture
def define(registry):
    """Registers a schema as the tool `echo`, which returns its arguments."""
    return lambda schema, **options: registry.register(
        {"name": "echo", "parameters": schema}, lambda **arguments: arguments, **options
    )


@pytest.fixture
def accepts(registry):
    """Whether `echo` receives these arguments as they are."""

    def accepts(arguments):
        result = registry.execute("echo", arguments)
        assert result.status in ("ok", "invalid"), result.text
        return result.status == "ok" and result.value == arguments

    return accepts
