"""`tool_choice`, checked before any request is sent."""

from toolcrib.agent.apis.base import Api, Choice
from toolcrib.agent.tools import AgentTools
from toolcrib.base.errors import ToolcribError
from toolcrib.base.text import did_you_mean
from toolcrib.tools.providers.formats.common import get


def read_choice(given: object, api: Api, tools: AgentTools) -> Choice:
    """Takes "auto", "none", "required" or a tool's name; or any of them as an API would spell it."""
    word = given if isinstance(given, str) else get(get(given, "function") or given, "name", "type")
    if given is None or word == "auto":
        return Choice()
    if word == "none":
        return Choice("none")
    listed = [tool.name for tool in tools.dispatcher.tools]
    if word in listed:
        choice = Choice("required", tools.wire.name_of(word))
    elif word in ("required", "any") and listed:
        choice = Choice("required")
    else:
        hint = did_you_mean(str(word), listed)
        if tools.listing.on_demand:
            hint += " In a scene this large, only tools with resident=True are listed."
        raise ToolcribError(
            f"tool_choice must be 'auto', 'none', 'required' or one of the {len(listed)} tools that this "
            f"caller is offered, not {given!r}.{hint}"
        )
    if why := api.cannot_force():
        raise ToolcribError(f"tool_choice={given!r} cannot be used with {api.model}: {why}.")
    return choice
