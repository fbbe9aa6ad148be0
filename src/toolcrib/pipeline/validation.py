"""The step that turns what the model sent into the handler's values, or refuses it."""

from toolcrib.arguments.checking import Checker
from toolcrib.calls import Result
from toolcrib.definitions.definition import Handler
from toolcrib.drivers import Work
from toolcrib.execution.outcomes import explain
from toolcrib.execution.state import CallState, Step, answer


def validation(checker: Checker, handler: Handler | None, next: Step) -> Step:
    build = handler.build if handler else None

    def step(call: CallState) -> Work[Result]:
        try:
            arguments, call.arguments_json, repairs = checker.check(call.raw)
            if repairs:  # A resumed call keeps those of its first pass.
                call.repairs = repairs
            # Built before approval, so that nobody is asked about a call that its validators refuse.
            call.values = build(arguments) if build else arguments
        except Exception as error:  # noqa: BLE001 - the user's validators may raise anything
            return answer(explain(call, error))
        return next(call)

    return step
