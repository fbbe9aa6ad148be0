"""The same tools for each framework, by its adapter or as guarded functions.

As a program, it resumes each saved run with an approval, or starts one where none is saved.
"""

import json
import pickle
import sys

from tests.frameworks.loops import LangChain, OpenAIAgents, PydanticAI
from tests.frameworks.shop import effects_in
from toolcrib import Policy, Quota, Require, ToolRegistry

POLICY = Policy(
    require=[Require(tool="refund", after="verify", message="Verify first. 请先验证。")],
    quotas=[Quota(tool="cancel", sum="amount", at_most=10, per="everyone", window="day")],
)


def open_desk(folder, loop, way, risk="low", store=None):
    """A registry, and the framework's loop over its tools. `cancel` has `risk`, and asks for itself."""
    registry = ToolRegistry(store or folder / "desk.db", policy=POLICY)

    def effect(name, amount):
        with (folder / "effects").open("a") as file:
            print(name, amount, file=file)
        return f"{name} {amount}, effect {len(effects_in(folder))}"

    def verify() -> str:
        """Check who the customer is."""
        return "verified"

    def refund(amount: int) -> str:
        """Refund."""
        return effect("refund", amount)

    def discount(amount: int) -> str:
        """Give a discount."""
        return effect("discount", amount)

    cancel, own = _asking(loop, effect), []
    for function, level in (verify, "low"), (refund, "medium"), (discount, "medium"), (cancel, risk):
        options = {"needs_approval": True} if loop is OpenAIAgents and function is cancel else {}
        if way == "guarded":
            own.append(loop.own_tool(registry.guarded(risk=level)(function), **options))
        else:
            registry.register(loop.own_tool(function, **options), risk="medium" if options else level)
    return registry, loop(own or registry.tools())


def _asking(loop, effect):
    if issubclass(loop, LangChain):
        from langgraph.types import interrupt

        def cancel(amount: int) -> str:
            """Cancel an order."""
            answer = interrupt({"ask": "Sure?"})
            return effect("cancel", amount) if answer is True else f"kept, since {answer}"

    elif issubclass(loop, PydanticAI):
        from pydantic_ai import ApprovalRequired, RunContext

        def cancel(ctx: RunContext[None], amount: int) -> str:
            """Cancel an order."""
            if not ctx.tool_call_approved:
                raise ApprovalRequired({"ask": "Sure?"})
            return effect("cancel", amount)

    else:

        def cancel(amount: int) -> str:
            """Cancel an order."""
            return effect("cancel", amount)

    return cancel


if __name__ == "__main__":
    loop, call, runs = pickle.load(sys.stdin.buffer)
    for folder, way, turn in runs:
        desk, agent = open_desk(folder, loop, way)
        with desk, desk.conversation("c"):
            print(json.dumps((agent.resume(turn, True) if turn.pauses else agent.start(call)).read))
