"""A multi-tenant FastAPI backend: a session for each request, streaming, and approvals that resume the run.

    TOOLCRIB_MODEL=openai:gpt-4o-mini python examples/fastapi_backend.py

It prints a bearer token for each of its sample users.
"""

import asyncio
import json
import os
import secrets
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from toolcrib import (
    Agent,
    ApprovalError,
    Context,
    Conversation,
    Policy,
    Principal,
    Require,
    Run,
    ToolcribError,
    ToolError,
    ToolRegistry,
)
from toolcrib.testing import ScriptedModel

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, total INTEGER, refunded INTEGER);
CREATE TABLE IF NOT EXISTS chats (customer TEXT, id TEXT, messages TEXT, PRIMARY KEY (customer, id));
"""


class Session:
    """One request's connection to one tenant's database. It stands for your ORM's session."""

    def __init__(self, folder: Path, tenant: str) -> None:
        # Handlers run on worker threads, but never two at once: a conversation with deps sees to that.
        self._db = sqlite3.connect(
            folder / f"{tenant}.db", timeout=30, isolation_level=None, check_same_thread=False
        )

    def create_tables(self) -> None:
        self._db.executescript(SCHEMA)

    def execute(self, sql: str, *values: object) -> list[Any]:
        return self._db.execute(sql, values).fetchall()

    def history(self, chat: Conversation) -> list[Any]:
        rows = self.execute(
            "SELECT messages FROM chats WHERE customer = ? AND id = ?", chat.principal.id, chat.id
        )
        return json.loads(rows[0][0]) if rows else []

    def keep(self, chat: Conversation, run: Run) -> None:
        self.execute(
            "REPLACE INTO chats VALUES (?, ?, ?)", chat.principal.id, chat.id, json.dumps(run.messages)
        )

    def close(self) -> None:
        self._db.close()


def query_order(order_id: str, context: Context[Session]) -> dict[str, int]:
    """Look up one of the customer's orders."""
    sql = "SELECT total, refunded FROM orders WHERE id = ? AND customer = ?"
    for total, refunded in context.deps.execute(sql, order_id, context.principal.id):
        return {"total": total, "refunded": refunded}
    raise ToolError(f"You have no order {order_id}.")


def refund(order_id: str, amount: Annotated[int, Field(gt=0)], context: Context[Session]) -> str:
    """Refund part or all of an order."""
    sql = (
        "UPDATE orders SET refunded = refunded + ?"
        " WHERE id = ? AND customer = ? AND refunded + ? <= total RETURNING id"
    )
    if not context.deps.execute(sql, amount, order_id, context.principal.id, amount):
        raise ToolError("That is more than is left of the order.")
    return f"Refunded {amount} on order {order_id}."


class Message(BaseModel):
    text: str = Field(pattern=r"\S")


class Decision(BaseModel):
    approved: bool
    reason: str = ""


def create_app(
    folder: Path, users: Mapping[str, Principal], model_for: Callable[[Principal], str | ScriptedModel]
) -> FastAPI:
    """`users` are by bearer token, and stand for your own sign-in."""
    policy = Policy(require=[Require(tool="refund", after=["query_order"], same=["order_id"])])
    registry = ToolRegistry(folder / "toolcrib.db", policy=policy)
    registry.register(query_order)
    registry.register(refund, risk="high")
    locks: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with registry:
            yield

    app = FastAPI(lifespan=lifespan)

    def current_user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Principal:
        if bearer.credentials not in users:
            raise HTTPException(401, "Unknown token.")
        return users[bearer.credentials]

    def current_approver(user: Annotated[Principal, Depends(current_user)]) -> Principal:
        if "approver" not in user.roles:
            raise HTTPException(403, "Only an approver may do this.")
        return user

    def open_session(user: Annotated[Principal, Depends(current_user)]) -> Iterator[Session]:
        with closing(Session(folder, str(user.tenant))) as session:
            yield session

    async def session_tasks(
        _: Annotated[Session, Depends(open_session)],
    ) -> AsyncIterator[list[asyncio.Task[None]]]:
        """The session stays open until these have ended."""
        tasks: list[asyncio.Task[None]] = []
        try:
            yield tasks
        finally:
            await asyncio.gather(*tasks)

    def agent_for(user: Principal) -> Agent:
        return Agent(model_for(user), registry, system="You help the customers of a shop.")

    def lock_of(chat: Conversation) -> asyncio.Lock:
        """A message and a resume must not overwrite each other's history. Replicas need a row lock."""
        return locks.setdefault((chat.principal.tenant, chat.principal.id, chat.id), asyncio.Lock())

    @app.post("/conversations/{id}/messages")
    async def say(
        id: Annotated[str, Field(max_length=200)],
        message: Message,
        user: Annotated[Principal, Depends(current_user)],
        session: Annotated[Session, Depends(open_session)],
        tasks: Annotated[list[asyncio.Task[None]], Depends(session_tasks)],
    ) -> StreamingResponse:
        chat = registry.conversation(id, principal=user, deps=session)
        lines: asyncio.Queue[str] = asyncio.Queue()

        async def answer() -> None:
            async with lock_of(chat):
                history, run = await asyncio.to_thread(session.history, chat), None
                try:
                    async for event in agent_for(user).astream(
                        message.text, history=history, conversation=chat
                    ):
                        run = event.run
                        lines.put_nowait(
                            json.dumps({"type": event.type, "text": event.text, "run": run.status})
                        )
                finally:
                    if run:  # Its messages are valid history, however it ended.
                        await asyncio.to_thread(session.keep, chat, run)

        async def body() -> AsyncIterator[str]:
            while line := await lines.get():
                yield line + "\n"

        # In a task of its own: a client that leaves cancels the body, but no handler on a thread would stop.
        tasks.append(asyncio.create_task(answer()))
        tasks[0].add_done_callback(lambda _: lines.put_nowait(""))
        return StreamingResponse(body(), media_type="application/x-ndjson")

    @app.get("/runs")
    async def paused_runs(user: Annotated[Principal, Depends(current_user)]) -> list[dict[str, Any]]:
        runs = await agent_for(user).apaused(principal=user)
        return [{"id": run.id, "conversation": run.conversation_id} for run in runs]

    @app.get("/approvals")
    async def approvals(user: Annotated[Principal, Depends(current_approver)]) -> list[dict[str, Any]]:
        return [
            {"id": each.id, "customer": each.principal.id, "tool": each.tool, "arguments": each.arguments}
            for each in await registry.approvals.apending(by=user)
        ]

    @app.post("/approvals/{id}")
    async def decide(
        id: str,
        decision: Decision,
        user: Annotated[Principal, Depends(current_approver)],
        session: Annotated[Session, Depends(open_session)],
    ) -> dict[str, str]:
        try:
            approval = await registry.approvals.aget(id)
        except ToolcribError:
            approval = None
        if approval is None or approval.tenant != user.tenant or approval.run_id is None:
            raise HTTPException(404, "No such approval.")
        # Sent again after a failure, the same decision only resumes the run.
        if approval.status != ("approved" if decision.approved else "rejected"):
            answer = registry.approvals.aapprove if decision.approved else registry.approvals.areject
            try:
                await answer(id, by=user, reason=decision.reason)
            except ApprovalError as error:
                raise HTTPException(409, str(error)) from error

        # The run goes on as the customer, with this request's session and whatever they have said since.
        chat = registry.conversation(approval.conversation, principal=approval.principal, deps=session)
        async with lock_of(chat):
            history = await asyncio.to_thread(session.history, chat)
            run = await agent_for(chat.principal).aresume(approval.run_id, history=history, conversation=chat)
            await asyncio.to_thread(session.keep, chat, run)
        return {"run": run.status, "output": run.output}

    return app


def main() -> None:
    model, folder, users = os.environ["TOOLCRIB_MODEL"], Path("backend-data"), {}
    folder.mkdir(exist_ok=True)
    for tenant in "acme", "globex":
        with closing(Session(folder, tenant)) as session:
            session.create_tables()
            session.execute("INSERT OR IGNORE INTO orders VALUES ('A1', 'ann', 80, 0)")
        for user in Principal("ann", tenant=tenant), Principal("lee", ["approver"], tenant=tenant):
            users[token := secrets.token_urlsafe()] = user
            print(tenant, user.id, token)
    uvicorn.run(create_app(folder, users, lambda _: model))


if __name__ == "__main__":
    main()
