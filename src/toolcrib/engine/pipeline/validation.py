"""The step that turns what the model sent into the handler's values, or refuses it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolcrib.base.calls import Result
from toolcrib.base.drivers import Work
from toolcrib.engine.call.direct import DirectArguments
from toolcrib.engine.call.outcomes import explain
from toolcrib.engine.call.state import CallState, Step, answer
from toolcrib.tools.definitions.tool import ToolVersion

if TYPE_CHECKING:
    from toolcrib.tools.arguments.checking import Checker


def validation(checker: Checker, tool: ToolVersion, next: Step) -> Step:
    handler = tool.spec.handler
    build = handler.build if handler else None

    def step(call: CallState) -> Work[Result]:
        if call.runner:  # A resumed call got its values before it was claimed.
            return next(call)
        try:
            arguments, call.arguments_json, call.repairs = checker.check(call.raw)
            # Built before approval, so that nobody is asked about a call that its validators refuse.
            call.values = build(arguments) if build else arguments
            if type(call.raw) is DirectArguments and handler:
                call.values = call.raw.with_originals(handler, arguments, call.values)
        except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
            return answer(explain(call, error))
        return next(call)

    return step
