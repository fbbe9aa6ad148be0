import inspect
import subprocess
import sys
from dataclasses import dataclass
from functools import partial, wraps
from typing import Annotated, Generic, Literal, NamedTuple, NewType, NotRequired, TypeVar, Unpack

import fastapi
import fastmcp
import pytest
from agents import RunContextWrapper
from agents.tool_context import ToolContext
from fastapi.security import SecurityScopes
from fastmcp import dependencies
from langchain_core.callbacks import CallbackManagerForToolRun, Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import InjectedToolArg, InjectedToolCallId
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from mcp.server import mcpserver
from mcp.server.mcpserver.resolve import Resolve
from pydantic import BaseModel, Field
from pydantic_ai import RunContext
from typing_extensions import TypeAliasType, TypedDict

from toolcrib import Context, DefinitionError, Principal

T = TypeVar("T")
Tenant = Annotated[str, InjectedToolArg]
Tree = list["Tree"] | str
ORDERS = {"name": "orders", "parameters": {"properties": {"status": {"type": "string"}}}}


def current_tenant():
    return "acme"


class FromSession(InjectedToolArg):
    pass


class OwnConfig(RunnableConfig):
    shop: str


HINTS = [
    Tenant,
    Annotated[str, InjectedToolArg()],
    Annotated[str, "The shop.", Field(min_length=1), FromSession],
    Annotated[str, InjectedToolCallId],
    Annotated[str, InjectedState("tenant")],
    Annotated[dict, InjectedStore()],
    Annotated[str, fastapi.Depends(current_tenant)],
    Annotated[str, fastapi.Depends],
    Annotated[str, fastapi.Security(current_tenant)],
    Annotated[str, fastapi.Header()],
    Annotated[str, dependencies.Depends(current_tenant)],
    Annotated[str, Resolve(current_tenant)],
    Tenant | None,
    list[Tenant],
    "Tenant | None",
    "Annotated[str, fastapi.Depends(current_tenant)]",
    NewType("Shop", Tenant),
    TypeAliasType("Shop", Tenant),
    TypeAliasType("Shop", "Tenant"),
    TypeAliasType("Hidden", Annotated[T, InjectedToolArg], type_params=(T,))[str],
    fastapi.Request,
    fastapi.WebSocket,
    fastapi.Response,
    fastapi.BackgroundTasks,
    SecurityScopes,
    RunnableConfig,
    RunnableConfig | None,
    OwnConfig,
    Callbacks,
    CallbackManagerForToolRun | None,
    ToolRuntime,
    ToolRuntime[None, dict],
    fastmcp.Context,
    mcpserver.Context,
    mcpserver.Context[None, None],
    RunContext[str],
    RunContextWrapper[str],
    ToolContext,
]
DEFAULTS = [
    fastapi.Depends(current_tenant),
    fastapi.Security(current_tenant, scopes=["orders"]),
    fastapi.Header(),
    fastapi.Cookie(None),
    dependencies.Depends(current_tenant),
    dependencies.Shared(current_tenant),
    dependencies.TokenClaim("tenant"),
    dependencies.CurrentHeaders(),
    dependencies.CurrentAccessToken(),
    dependencies.CurrentContext(),
    dependencies.Progress(),
    Field(default=fastapi.Depends(current_tenant)),
]


def refused(path):
    return pytest.raises(DefinitionError, match=f"'{path}' is meant to be injected.*toolcrib.Context")


def handler(hint=str, default=None):
    def orders(status: str = "open", tenant: hint = default, **more):
        return tenant

    return orders


@pytest.mark.parametrize("function", [*map(handler, HINTS), *(handler(default=each) for each in DEFAULTS)])
def test_an_injected_parameter_is_refused_however_its_function_is_registered(registry, function):
    with refused("tenant"):
        registry.register(function)
    with refused("tenant"):
        registry.register(ORDERS, function)
    registry.register(ORDERS)
    with refused("tenant"):
        registry.bind_handler("orders", function)
    assert registry.execute("orders", {}).status == "unavailable"


@pytest.mark.parametrize("function", [handler(Tenant), handler(default=fastapi.Depends(current_tenant))])
def test_an_injected_parameter_that_is_bound_is_hidden_and_cannot_be_overridden(registry, call, function):
    assert list(registry.register(partial(function, tenant="acme")).parameters["properties"]) == ["status"]
    assert call("orders") == "acme"
    assert registry.execute("orders", {"tenant": "other"}).status == "invalid"


def test_a_keyword_that_a_decorator_fills_cannot_come_in_through_kwargs(registry, call):
    def orders(*, tenant: Tenant, **filters):
        return tenant

    @wraps(orders)
    def injecting(**filters):
        return orders(**{"tenant": "acme"} | filters)

    injecting.__signature__ = inspect.signature(injecting, follow_wrapped=False)
    registry.register(injecting)
    assert call("orders", status="open") == "acme"
    assert registry.execute("orders", {"tenant": "other"}).status == "invalid"


class Marked(BaseModel):
    tenant: Tenant


class Defaulted(BaseModel):
    tenant: str = fastapi.Depends(current_tenant)


class Inheriting(Marked):
    status: str


class Boxed(BaseModel, Generic[T]):
    tenant: T


class Early(BaseModel):
    tenant: "Late"


Late = Tenant


@dataclass
class Record:
    tenant: "Tenant"


class Keys(TypedDict):
    tenant: "NotRequired[Tenant]"


class Row(NamedTuple):
    tenant: str = fastapi.Depends(current_tenant)


@pytest.mark.parametrize("model", [Marked, Defaulted, Inheriting, Boxed[Tenant], Early])
def test_a_model_with_an_injected_field_is_refused(registry, model):
    with refused(r".*\.tenant"):
        registry.register(model, lambda **fields: fields, name="orders")
    with refused(r".*\.tenant"):
        registry.register({"name": "orders", "parameters": model})


@pytest.mark.parametrize("kind", [Marked, Defaulted, Early, Record, Keys, Row])
def test_an_injected_field_inside_a_parameter_is_refused(registry, kind):
    def orders(queries: dict[str, list[kind]] | None): ...

    with refused("queries.tenant"):
        registry.register(orders)


def test_an_injected_field_that_names_local_types_is_refused(registry):
    shop = Tenant

    @dataclass
    class Query:
        tenant: "shop"

    class Search(BaseModel):
        query: Query

    with refused("Search.query.tenant"):
        registry.register(Search)


def test_injected_keys_of_kwargs_are_refused(registry):
    def unpacked(**keys: Unpack[Keys]): ...
    def any_name(**tenant: Tenant): ...

    for function in (unpacked, any_name):
        with refused("tenant"):
            registry.register(function)


def test_our_own_context_is_filled_whatever_marks_it(registry):
    @registry.tool
    def whoami(context: Annotated[Context, InjectedToolArg]):
        return context.principal.id

    assert registry.execute("whoami", {}, principal=Principal("ann")).value == "ann"


def test_what_only_looks_injected_stays_a_parameter(registry, call):
    class Request(BaseModel):
        kind: Literal["Tenant"]
        parent: "Request | None" = None

    @dataclass(frozen=True)
    class Security:
        level: int = 1

    @registry.tool
    def send(
        request: Request,
        security: Security = Security(),
        page: Annotated[int, "Tenant", fastapi.Query(ge=1)] = 1,
    ):
        return [request.kind, security.level, page]

    assert call("send", request={"kind": "Tenant"}, security={"level": 2}, page=3) == ["Tenant", 2, 3]


def test_a_handler_may_keep_a_real_store_as_a_default(registry, call):
    kept = InMemoryStore()
    registry.register(ORDERS, lambda status="open", store=kept: store is kept)
    assert call("orders") is True


def test_a_recursive_alias_is_searched_once(registry):
    @dataclass
    class Query:
        tree: "Tree"
        tenant: Tenant

    def orders(query: Query): ...

    with refused("query.tenant"):
        registry.register(orders)


def test_looking_for_markers_imports_no_framework():
    program = """
import sys, toolcrib
def orders(status: list[str] | None = None): ...
toolcrib.ToolRegistry().register(orders)
print({"fastapi", "langchain_core", "fastmcp", "mcp", "agents", "pydantic"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
