"""`ToolRegistry`: the public face. It checks what it is given, and delegates."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar, Unpack, cast, overload

from toolcrib.api.conversation import Conversation
from toolcrib.api.toolset import ToolSet, checked_error, checked_key, listed_tools, selected_tools
from toolcrib.approvals.approval import Approver
from toolcrib.approvals.decisions import Approvals
from toolcrib.approvals.terminal import has_terminal, terminal_approver
from toolcrib.base.calls import Elsewhere, Principal, Result, RiskLevel
from toolcrib.base.checks import caller_of, expect
from toolcrib.base.drivers import Driver, Work, async_twin, run_sync
from toolcrib.base.durations import duration_seconds
from toolcrib.base.errors import DefinitionError, ToolcribError
from toolcrib.base.limits import Limits
from toolcrib.base.questions import Answer
from toolcrib.base.scope import Scope, conversation_id
from toolcrib.base.validation import AnyText, validate
from toolcrib.engine.backend import Backend
from toolcrib.engine.call.view import Middleware
from toolcrib.policy.entries import Policy, Require
from toolcrib.selection.settings import Selection
from toolcrib.store.audit import Audit
from toolcrib.store.db.signing import key_bytes
from toolcrib.store.log.records import new_id
from toolcrib.store.suspensions import Suspension
from toolcrib.tools.definitions.building import bind, build_tool
from toolcrib.tools.definitions.collecting import build_all
from toolcrib.tools.definitions.options import ToolOptions
from toolcrib.tools.definitions.tool import Tool

if TYPE_CHECKING:
    from toolcrib.engine.runtime import Runtime
    from toolcrib.sources.config import Config

F = TypeVar("F", bound=Callable[..., Any])
M = TypeVar("M", bound=Middleware)
R = TypeVar("R", bound="ToolRegistry")


class ToolRegistry:
    """Tools, the guarded way to call them, and the record. Safe to use from many threads and tasks.

    Args:
        store: The path of a SQLite file, or a postgresql:// URL. None keeps everything in memory.
        approver: Decides risky calls as they are made. Returning None leaves one pending.
        policy: The rules that every call is checked against.
        limits: Sizes, counts and intervals.
        selection: How `select` ranks tools, and whether it learns.
        redis: A URL, through which replicas share rate limits.
        audit_key: A secret that seals the log.
        encryption_key: A secret that encrypts the secrets in the store.
        retention: Such as "90d". Older calls are pruned.
    """

    approvals: Approvals
    """The calls that wait for a person, and deciding them."""
    audit: Audit
    """The record: reading, following, verifying, pruning and erasing it."""

    def __init__(
        self,
        store: str | PathLike[str] | None = None,
        *,
        approver: Approver | None = None,
        policy: Policy | None = None,
        limits: Limits | None = None,
        selection: Selection | None = None,
        redis: str | None = None,
        audit_key: str | bytes | None = None,
        encryption_key: str | None = None,
        retention: str | None = None,
    ) -> None:
        from toolcrib.engine.runtime import Runtime  # After `connect`, a registry needs no engine.

        expect(approver is None or callable(approver), "approver", "a function", approver)
        expect(isinstance(policy, Policy | None), "policy", "a Policy", policy)
        expect(isinstance(limits, Limits | None), "limits", "a Limits", limits)
        expect(isinstance(selection, Selection | None), "selection", "a Selection", selection)
        validate("encryption_key", AnyText | None, encryption_key)
        key = key_bytes(audit_key)
        kept = None if retention is None else duration_seconds("retention", retention)
        policy, limits = policy or Policy(), limits or Limits()
        self._use(Runtime(store, approver, policy, limits, selection, redis, key, encryption_key or "", kept))

    def _use(self, backend: Backend) -> None:
        self._backend = backend
        self._threads = backend.threads
        self.approvals = Approvals(backend.calls.approval_backend())
        self.audit = Audit(lambda: _local(backend).store.audit)

    @property
    def _runtime(self) -> Runtime:
        return _local(self._backend)

    @classmethod
    def from_config(
        cls, path: str | PathLike[str] = "toolcrib.toml", *, approver: Approver | None = None
    ) -> Self:
        """The registry that a config file describes, with the tools of all its sources."""
        from toolcrib.sources.config import read_config

        return registry_from(cls, read_config(path), approver)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._backend!r})"

    def close(self) -> None:
        """Give running risky and background calls 5 seconds to end, then write the last records.

        Raises `StoreError` if they cannot be written; they are kept, and closing again tries again.
        """
        self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Defining

    def register(
        self,
        function_or_definition: object,
        handler: Callable[..., Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> Tool:
        """Add a function, a definition with or without its handler, or another framework's tool.

        Raises `DefinitionError`.
        """
        tool = build_tool(function_or_definition, handler, options, self._runtime.limits)
        self._runtime.registrar.add([tool])
        return tool.view

    @overload
    def tool(self, function: F, /) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
        """`register` as a decorator, with or without options. The function stays an ordinary function."""

        def register(function: F) -> F:
            self.register(function, **options)
            return function

        return register if function is None else register(function)

    @overload
    def guarded(self, function: F, /) -> F: ...
    @overload
    def guarded(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def guarded(self, function: F | None = None, /, **options: Unpack[ToolOptions]) -> F | Callable[[F], F]:
        """Like `tool`, but direct calls go through the pipeline too, as the current conversation's caller.

        They give the function's value, or raise `CallRefused`.
        """
        from toolcrib.api.guarding import Guard

        def guard(function: F) -> F:
            return cast(F, Guard(self._runtime, function, options).wrapper)

        return guard if function is None else guard(function)

    def register_all(
        self, tools: object, *, prefix: str | None = None, **options: Unpack[ToolOptions]
    ) -> list[Tool]:
        """Add a list of functions or definitions, or what `@tool` marks in a module or object: all, or none.

        With a prefix, names become `prefix__name`.
        """
        built = build_all(tools, options, self._runtime.limits, prefix=prefix)
        self._runtime.registrar.add(built)
        return [tool.view for tool in built]

    def load(self, path: str | PathLike[str], **options: Unpack[ToolOptions]) -> list[Tool]:
        """Register the definitions in a JSON, JSON Lines, YAML or TOML file: all, or none."""
        from toolcrib.tools.definitions.files import read_definitions

        definitions = read_definitions(fspath(path))
        try:
            return self.register_all(definitions, **options)
        except DefinitionError as error:
            raise DefinitionError(f"{path}: {error}") from None

    def bind_handler(self, name: str, handler: Callable[..., Any], *, version: str | None = None) -> Tool:
        """Give a registered definition its code. Raises `DefinitionError` if the handler does not fit."""
        return self._runtime.catalog.bind(name, version, lambda tool: bind(tool, handler)).view

    def unregister(self, name: str) -> None:
        """Remove a tool from this process. Its history and records stay."""
        self._runtime.registrar.remove(name)

    def add_group(self, name: str, description: str) -> None:
        """Describe a group, for people and for a model that chooses among groups."""
        self._runtime.catalog.scenes.groups[name] = description

    def add_scene(self, name: str, groups: Iterable[str]) -> None:
        """Name a set of groups, which `tools` and `select` then take as a `scene`."""
        self._runtime.add_scene(name, groups)

    def use(self, middleware: M) -> M:
        """Add `async def step(call, next) -> Result`. The first added is the outermost."""
        expect(callable(middleware), "middleware", "an async function of (call, next)", middleware)
        with self._runtime.changing():
            self._runtime.middleware.append(middleware)
        return middleware

    # Looking

    @property
    def stale(self) -> bool:
        """After `connect`: true from a request that found the server down until one that finds it up."""
        return self._backend.is_stale

    @property
    def groups(self) -> dict[str, str]:
        """Descriptions by group name."""
        return dict(self._backend.scenes().groups)

    @property
    def scenes(self) -> dict[str, tuple[str, ...]]:
        """Groups by scene name."""
        return dict(self._backend.scenes().scenes)

    def get(self, name: str, version: str | None = None) -> Tool:
        """The version now served, or the one named. Raises if there is none."""
        return self._backend.get(name, version).view

    def tools(
        self, *, scene: str | None = None, group: str | None = None, principal: Principal | None = None
    ) -> ToolSet:
        """The tools in service that this principal may call, in the order registered."""
        return listed_tools(self._backend, caller_of(principal), scene, group)

    def select(
        self, task: str, *, limit: int = 15, scene: str | None = None, principal: Principal | None = None
    ) -> ToolSet:
        """Those of `tools` that suit a task best, best first."""
        return selected_tools(self._backend, caller_of(principal), task, limit, scene)

    aselect = async_twin(select)

    def learn(self, task: str, tool_names: Iterable[str], *, tenant: str | None = None) -> None:
        """Teach selection that a task needs these tools. It is trusted, and counts at once.

        Raises if learning is off, or if a name is no tool's.
        """
        expect(isinstance(task, str), "task", "text", task)
        names = (
            list(tool_names)
            if isinstance(tool_names, Iterable) and not isinstance(tool_names, str)
            else [tool_names]
        )
        expect(all(isinstance(name, str) for name in names), "tool_names", "a list of names", tool_names)
        self._runtime.teach(tenant, [(task, list(dict.fromkeys(names)))])

    def conversation(
        self,
        id: str | None = None,
        *,
        principal: Principal | None = None,
        deps: object = None,
        parallel: bool | None = None,
    ) -> Conversation:
        """This caller's conversation with that id, or a new one. Making it reads and stores nothing.

        Handlers get `deps` as `Context.deps`. With them, a reply's calls run in order, unless `parallel`.
        """
        expect(isinstance(parallel, bool | None), "parallel", "True or False", parallel)
        if deps is not None and not self._backend.is_local:
            raise ToolcribError("deps cannot reach a remote registry's handlers, which run on the server.")
        id = new_id() if id is None else conversation_id(id)
        return Conversation(
            self._backend,
            Scope(caller_of(principal), id, deps=deps, parallel=parallel, backend=self._backend),
        )

    # Operating. Each change is recorded, survives restarts, and reaches other processes within a second.

    def enable(self, name: str, *, by: Principal | None = None) -> None:
        """Put a tool back in service, closing its breaker too."""
        self._runtime.catalog.change(name, "enable", by)

    def disable(self, name: str, *, by: Principal | None = None) -> None:
        """Take a tool out of service, in every process. Its calls are `unavailable`."""
        self._runtime.catalog.change(name, "disable", by)

    def suspend(
        self,
        *,
        principal: Principal | str | None = None,
        tenant: str | None = None,
        everyone: bool = False,
        by: Principal | None = None,
    ) -> None:
        """Stop one caller, one tenant or everyone. New calls are `denied`, and waiting ones stay so."""
        self._runtime.store.suspensions.add(principal, tenant, everyone, by)

    def unsuspend(
        self,
        *,
        principal: Principal | str | None = None,
        tenant: str | None = None,
        everyone: bool = False,
        by: Principal | None = None,
    ) -> bool:
        """Lift the suspension that was made with the same arguments. False if there was none."""
        return self._runtime.store.suspensions.remove(principal, tenant, everyone, by)

    def suspensions(self, *, tenant: str | None = None) -> list[Suspension]:
        """Those in force, oldest first. With `tenant`, its own and any of everyone."""
        return self._runtime.store.suspensions.all(tenant)

    def versions(self, name: str) -> list[Tool]:
        """Every version in the store, oldest first."""
        return [tool.view for tool in self._backend.versions(name)]

    def rollback(self, name: str, version: str, *, by: Principal | None = None) -> None:
        """Pin a version. Raises if this process has no handler for it."""
        self._runtime.catalog.change(name, "rollback", by, str(version))

    def unpin(self, name: str, *, by: Principal | None = None) -> None:
        """Undo `rollback`, so that each process serves its latest version again."""
        self._runtime.catalog.change(name, "unpin", by)

    def accept(self, name: str, version: str | None = None, *, by: Principal | None = None) -> None:
        """Put in service a version that is held because its upstream changed it.

        For a tool with no handler here, it says that no process has one any more, so it can be authorized.
        """
        self._runtime.catalog.change(name, "accept", by, version or self.get(name).version)

    # Calling. An outcome is returned, not raised.

    def execute(
        self,
        name: str,
        arguments: object = None,
        *,
        principal: Principal | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        """Check a call, run it if it may run, and record it. A refusal or failure is returned, not raised.

        `arguments` is the model's text, or a mapping. A repeat with the same `idempotency_key` gets the
        first call's outcome, and does not run.
        """
        return run_sync(
            self._backend.call(
                name,
                arguments,
                self._backend.caller(principal),
                self._threads.blocking,
                checked_key(idempotency_key),
            )
        )

    async def aexecute(
        self,
        name: str,
        arguments: object = None,
        *,
        principal: Principal | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        return await self._backend.call(
            name,
            arguments,
            self._backend.caller(principal),
            self._threads.awaiting,
            checked_key(idempotency_key),
        )

    def authorize(
        self,
        name: str,
        arguments: object = None,
        *,
        principal: Principal | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        """Check and start a call to a tool with no handler, which the caller will run and then `report`.

        `running` means go ahead, once, with the arguments in its `value`. After `pending` and an approval,
        ask again.
        """
        return run_sync(self._authorize(name, arguments, principal, self._threads.blocking, idempotency_key))

    async def aauthorize(
        self,
        name: str,
        arguments: object = None,
        *,
        principal: Principal | None = None,
        idempotency_key: str | None = None,
    ) -> Result:
        return await self._authorize(name, arguments, principal, self._threads.awaiting, idempotency_key)

    def _authorize(
        self, name: str, arguments: object, principal: Principal | None, driver: Driver, key: str | None
    ) -> Work[Result]:
        return self._backend.authorize(
            name, arguments, self._backend.caller(principal), driver, checked_key(key), Elsewhere()
        )

    def result(self, id: str, *, principal: Principal | None = None) -> Result:
        """A call's status or outcome. As wherever an id is taken, `principal` limits it to their own."""
        return self._backend.calls.result(id, principal)

    async def aresult(self, id: str, *, principal: Principal | None = None) -> Result:
        return await self._threads.awaiting.call(self._backend.calls.result, id, principal)

    def resume(self, id: str, *, principal: Principal | None = None) -> Result:
        """Run an approved call, once however many ask; otherwise give its status."""
        return run_sync(self._backend.calls.resume(id, principal, self._threads.blocking))

    async def aresume(self, id: str, *, principal: Principal | None = None) -> Result:
        return await self._backend.calls.resume(id, principal, self._threads.awaiting)

    def wait(
        self, id: str, timeout_seconds: float | None = None, *, principal: Principal | None = None
    ) -> Result:
        """`resume` once the call is decided, and wait for its end, a question or the timeout."""
        return run_sync(self._backend.calls.wait(id, principal, self._threads.blocking, timeout_seconds))

    async def await_(
        self, id: str, timeout_seconds: float | None = None, *, principal: Principal | None = None
    ) -> Result:
        """The async `wait`, whose usual name is a keyword."""
        return await self._backend.calls.wait(id, principal, self._threads.awaiting, timeout_seconds)

    def answer(
        self, id: str, data: object, *, number: int | None = None, principal: Principal | None = None
    ) -> Result:
        """Answer a call's `question`, or decline with None, and wait for its outcome or its next question.

        Data that does not fit is `invalid`, and the question stays open. With the question's `number`, an
        answer that is sent twice cannot be taken for the next one's.
        """
        answer = Answer.of(data, number)
        return run_sync(self._backend.calls.answer(id, principal, answer, self._threads.blocking))

    async def aanswer(
        self, id: str, data: object, *, number: int | None = None, principal: Principal | None = None
    ) -> Result:
        return await self._backend.calls.answer(
            id, principal, Answer.of(data, number), self._threads.awaiting
        )

    def report(
        self, id: str, value: object = None, *, error: object = None, principal: Principal | None = None
    ) -> Result:
        """Say how an authorized call has ended: with its result, or an `error`. A repeat changes nothing."""
        text = checked_error(value, error)
        return run_sync(self._backend.calls.report(id, principal, value, text, self._threads.blocking))

    async def areport(
        self, id: str, value: object = None, *, error: object = None, principal: Principal | None = None
    ) -> Result:
        text = checked_error(value, error)
        return await self._backend.calls.report(id, principal, value, text, self._threads.awaiting)

    def cancel(self, id: str, *, principal: Principal | None = None) -> Result:
        """Withdraw a call that waits, or ask a running one to stop, in whichever process it runs."""
        return self._backend.calls.cancel(id, principal)

    async def acancel(self, id: str, *, principal: Principal | None = None) -> Result:
        return await self._threads.awaiting.call(self._backend.calls.cancel, id, principal)

    def settle(
        self, id: str, status: Literal["ok", "error"], *, by: Principal | None = None, note: str = ""
    ) -> Result:
        """Record what became of an `unknown` call: "ok" if it took effect, "error" if it did not.

        Raises while its handler is known to be running.
        """
        return self._runtime.calls.settle(id, status, by, note)


def require_approval(risk: RiskLevel | str, registry: ToolRegistry | None = None) -> Callable[[F], F]:
    """`registry.guarded(risk=risk)`. With no registry, it asks at the terminal, and records in memory."""
    expect(isinstance(risk, str), "risk", "a level, as in @require_approval('high')", risk)
    expect(isinstance(registry, ToolRegistry | None), "registry", "a ToolRegistry", registry)

    def guard(function: F) -> F:
        return (registry or _terminal_registry()).guarded(risk=risk)(function)

    return guard


def _terminal_registry() -> ToolRegistry:
    """No call waits in it, because nobody else could reach it."""
    can_ask = Require(
        name="terminal",
        tool="*",
        that=lambda _, facts: facts.tool.risk == RiskLevel.LOW or has_terminal(),
        message="This call needs a person's approval, and there is no terminal to ask at. "
        "To decide such calls elsewhere, give require_approval a registry.",
    )
    return ToolRegistry(
        policy=Policy(require=[can_ask]), approver=lambda approval: bool(terminal_approver(approval))
    )


def registry_on(backend: Backend) -> ToolRegistry:
    registry = ToolRegistry.__new__(ToolRegistry)
    registry._use(backend)  # noqa: SLF001 - its second constructor
    return registry


def registry_from(kind: type[R], config: Config, approver: Approver | None = None) -> R:
    from toolcrib.sources.loading.loader import Loader

    registry = kind(config.store(), approver=approver, **config.registry_settings())
    try:
        runtime = runtime_of(registry)
        runtime.loader = Loader(runtime, config)
    except BaseException:
        registry.close()
        raise
    return registry


def backend_of(registry: ToolRegistry) -> Backend:
    return registry._backend  # noqa: SLF001 - the one place where a registry hands over what it stands for


def runtime_of(registry: ToolRegistry) -> Runtime:
    """For what only the process that hosts the tools can do."""
    return _local(backend_of(registry))


def _local(backend: Backend) -> Runtime:
    if not backend.is_local:
        raise ToolcribError(
            "A remote registry lists and calls tools. Define them on the server, "
            "and manage them through its REST API, console or command line."
        )
    return cast("Runtime", backend)
