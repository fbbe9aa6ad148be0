"""What the hook does at each event: judge a call before it runs, report how it ended, note a prompt."""

import re
import time
from pathlib import Path
from typing import Any

from toolcrib.base import reasons
from toolcrib.base.calls import Elsewhere, Principal, Result, Status, outcome
from toolcrib.base.drivers import run_sync
from toolcrib.base.errors import ToolcribError
from toolcrib.base.scope import Scope, conversation_id, entered
from toolcrib.base.serialization import dump_json, load_json
from toolcrib.engine.backend import Backend
from toolcrib.engine.catalog.agent_tools import SHELL
from toolcrib.hooks import protection
from toolcrib.hooks.actions import Action, ToolUse
from toolcrib.hooks.agents import Agent, Event

_FAILED_IN_GEMINI = re.compile(r"\n(Exit Code: -?[1-9]\d*|Signal: \w+)\n(.*\n)?Process Group PGID: .*\n?.*\Z")
_MOST_CHARS = 100_000
"""Of a result. An agent's may hold a whole file or an image."""


class RefusedError(Exception):
    """Its text is for the model."""


class Guard:
    def __init__(
        self, backend: Backend, caller: Principal, agent: Agent, event: Event, project: Path
    ) -> None:
        self._backend, self._driver, self._calls = backend, backend.threads.blocking, backend.calls
        self._caller, self._agent, self._event, self._project = caller, agent, event, project
        self._scope = Scope(caller, conversation_id(event.get("session_id")))

    def before(self, deadline: float) -> str | None:
        """What to ask the user, if anything. Raises unless all that the call does may go ahead."""
        use = ToolUse(self._agent, self._event, self._project)
        elsewhere = Elsewhere(self._agent.can_ask(), use.references()[0])
        with entered(self._scope):
            try:
                actions = use.actions()
            except ToolcribError as error:
                refusal = Result(Status.INVALID, str(error), reason=reasons.UNUSABLE_CALL())
                run_sync(self._backend.refuse(use.tool, {}, self._caller, self._driver, refusal))
                raise
            for action in actions:
                if why := protection.objection(action, use.cwd):
                    refusal = outcome(Status.DENIED, why)
                    run_sync(self._backend.refuse(*action, self._caller, self._driver, refusal))
                    raise RefusedError(why)
            permits = self._permits(actions, elsewhere, deadline)
        questions = [each.text for each in permits if reasons.ASK_USER_FIRST.matches(each.reason)]
        return "\n".join(dict.fromkeys(questions)) or None

    def after(self) -> None:
        use = ToolUse(self._agent, self._event, self._project)
        value, error = _ending(self._event, use)
        with entered(self._scope):
            for id in [id for each in use.references() for id in self._calls.unreported(self._scope, each)]:
                result = run_sync(self._calls.report(id, self._caller, value, error, self._driver))
                if result.status not in (Status.OK, Status.ERROR):
                    raise ToolcribError(result.text)

    def prompt(self) -> None:
        if (text := self._agent.users_words(self._event)) != "":
            self._backend.add_user_message(self._scope, text)

    def _permits(self, actions: list[Action], elsewhere: Elsewhere, deadline: float) -> list[Result]:
        """All are asked for before any is waited for, so that people see the whole call, or none of it."""
        permits: list[Result] = []
        try:
            while actions:
                actions = self._wait(self._ask(actions, elsewhere, permits), deadline)
        except Exception:
            for permit in permits:
                self._withdraw(permit)
            raise
        return permits

    def _ask(self, actions: list[Action], elsewhere: Elsewhere, permits: list[Result]) -> dict[str, Action]:
        """Adds to `permits`, and gives those that wait by their ids."""
        waiting: dict[str, Action] = {}
        for action in actions:
            result = run_sync(self._backend.authorize(*action, self._caller, self._driver, None, elsewhere))
            if result.status is Status.PENDING:
                waiting[result.id] = action
                continue
            if result.status is Status.RUNNING:
                permits.append(result)
                if result.value == action.arguments:
                    continue
                # No agent takes other arguments without `allow`.
                why = str(reasons.APPROVED_CHANGED(arguments=dump_json(result.value)[:2000]))
            else:
                why = result.text + (
                    f" ({action.subject})" if action.subject and action.tool != SHELL else ""
                )
            for id in waiting:
                self._calls.cancel(id, self._caller)
            raise RefusedError(why)
        return waiting

    def _wait(self, waiting: dict[str, Action], deadline: float) -> list[Action]:
        """Gives those to ask for again. If one has run meanwhile, an identical call has had its approval."""
        for id in waiting:
            seconds = max(deadline - time.monotonic(), 0)
            result = run_sync(self._calls.wait(id, self._caller, self._driver, seconds))
            if reasons.NEEDS_APPROVAL.matches(result.reason):
                raise RefusedError(reasons.STILL_WAITING(id=id))
            if result.status not in (Status.PENDING, Status.RUNNING, Status.OK, Status.ERROR) or not seconds:
                raise RefusedError(result.text)
        return list(waiting.values())

    def _withdraw(self, permit: Result) -> None:
        """A report would count as the user's yes, so one that they were to confirm is only cancelled."""
        if reasons.ASK_USER_FIRST.matches(permit.reason):
            self._calls.cancel(permit.id, self._caller)
        else:
            why = str(reasons.REST_REFUSED())
            run_sync(self._calls.report(permit.id, self._caller, None, why, self._driver))


def _ending(event: Event, use: ToolUse) -> tuple[Any, str | None]:
    """Its result, or else its error."""

    def kept(data: Any) -> Any:
        text = data if isinstance(data, str) else dump_json(data)
        text = use.scrub(text) if use.scrub else text
        if len(text) > _MOST_CHARS:
            return f"{text[:_MOST_CHARS]}\n{reasons.PART_KEPT(kept=_MOST_CHARS, length=len(text))}"
        return text if use.scrub or isinstance(data, str) else load_json(text)

    response = event.get("tool_response")
    if event["hook_event_name"] == "PostToolUseFailure":
        return None, kept(str(event.get("error", "")))
    if isinstance(response, dict) and "llmContent" in response:
        shown = response["llmContent"]
        if response.get("error") or (
            use.name == "run_shell_command" and _FAILED_IN_GEMINI.search(str(shown))
        ):
            return None, kept(str(shown))
        return kept(shown), None
    return kept(response), None
