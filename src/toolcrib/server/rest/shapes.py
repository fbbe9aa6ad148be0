"""The bodies of requests and replies, as the OpenAPI document describes them.

Replies do not pass through these. Where one is a class of the library's, it is described from that class.
"""

from datetime import datetime
from types import GenericAlias, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from toolcrib.api import host
from toolcrib.approvals import approval
from toolcrib.base import calls, messages, questions
from toolcrib.base.shapes import shape_of
from toolcrib.tools.definitions.options import OPTIONS

Format = Literal["openai", "openai-responses", "anthropic", "gemini", "mcp"]
_MOST_KEYS = 100


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, body: Any) -> Any:
        """Each unknown key would cost an error of its own."""
        if isinstance(body, dict) and len(body) > _MOST_KEYS:
            raise ValueError(f"it has over {_MOST_KEYS} keys, and takes only {', '.join(cls.model_fields)}")
        return body


class Search(Request):
    query: Annotated[str, Field(description="The task, in any language.")]
    limit: Annotated[int, Field(ge=1, le=1000)] = 15
    scene: str | None = None
    format: Format | None = None
    strict: bool = False


class Reason(Request):
    reason: str = ""


class Consent(Reason):
    arguments: Annotated[dict[str, Any] | None, Field(description="New values for editable ones.")] = None
    revision: Annotated[int | None, Field(description="The one seen. Needed once the call is edited.")] = None


class Rollback(Request):
    version: Annotated[str, Field(min_length=1)]


class Acceptance(Request):
    version: str | None = None


class Settlement(Request):
    status: Annotated[Literal["ok", "error"], Field(description="Whether the call took effect.")]
    note: Annotated[str, Field(max_length=2000)] = ""


class Answer(Request):
    data: Annotated[
        dict[str, Any] | str | None, Field(description="The answer, as an object or its JSON. Null declines.")
    ]
    number: Annotated[int | None, Field(description="Of the question. It makes a retry safe.")] = None
    asked: Annotated[bool, Field(description="False if you have nobody to ask.")] = True


class Report(Request):
    value: Annotated[Any, Field(description="The result, if the call succeeded.")] = None
    error: Annotated[str | None, Field(description="What went wrong, if it failed.")] = None


class RefusedCall(Request):
    tool: Annotated[str, Field(max_length=200)]
    status: Literal["invalid", "not_found", "denied"]
    text: Annotated[str, Field(max_length=2000)]
    arguments: Annotated[dict[str, Any] | None, Field(description="Kept only for a coding agent's tool.")] = (
        None
    )


class Labels(Request):
    labels: list[str] = []
    tools: Annotated[list[str], Field(description="Take the labels of these tools too.")] = []


class UserMessage(Request):
    text: Annotated[
        str | None,
        Field(description="Null if you cannot tell what they said. `user_messages` is then undecided."),
    ]


class Person(Request):
    principal: Annotated[str, Field(min_length=1, max_length=400)]
    tenant: Annotated[
        str | None, Field(min_length=1, max_length=200, description="By default, your own.")
    ] = None


class Callers(Request):
    principal: Annotated[str | None, Field(min_length=1, max_length=400)] = None
    tenant: Annotated[
        str | None, Field(min_length=1, max_length=200, description="The principal's; or alone, all of it.")
    ] = None
    everyone: bool = False


class Erased(BaseModel):
    erased: Annotated[int, Field(description="How many calls were changed.")]


class Ids(BaseModel):
    ids: list[str]


class MessageAdded(BaseModel):
    conversation: str


class ReasonCode(BaseModel):
    code: Annotated[str, Field(description="Stays the same when the text is reworded.")]
    values: dict[str, Any]


class Problem(BaseModel):
    detail: str
    reason: ReasonCode | None = None


_SENT_AS: dict[Any, Any] = {messages.Reason: ReasonCode, calls.Principal: str, bytes: str}


def _model(kind: type, optional: str = "", untyped: str = "", **descriptions: str) -> Any:
    """Describes what `to_data` makes of a class. Those of its members must have been described first."""
    given: dict[str, Any] = {
        # By alias, since a field may have a name that Pydantic uses, such as `schema`.
        f"{name}_": (
            Any if name == untyped else _sent_as(each),
            Field(None if name == optional else ..., alias=name, description=descriptions.get(name)),
        )
        for name, each in shape_of(kind).items()
    }
    return _SENT_AS.setdefault(kind, create_model(kind.__name__, **given))


def _sent_as(kind: Any) -> Any:
    if get_origin(kind) is UnionType:
        return _sent_as(get_args(kind)[0]) | None
    if get_origin(kind) is tuple:
        return GenericAlias(list, _sent_as(get_args(kind)[0]))
    return _SENT_AS.get(kind, kind)


Media = _model(calls.Media, data="Base64.")
Question = _model(questions.Question, schema="The answer's JSON Schema.")
Result = _model(
    calls.Result,
    optional="question",
    value="What the handler returned.",
    text="What the model reads.",
    question="Only while the call waits for an answer.",
)
Verdict = _model(host.Verdict)
Told = _model(host.Told)
Record = _model(
    host.Record,
    arguments="With secrets masked.",
    detail="Such as a traceback. Empty except for an admin.",
    migrated="Written by release 0.1, and sealed only later.",
)
Event = _model(host.AuditEvent)
Change = _model(host.Change)
Suspension = _model(host.Suspension)
Decision = _model(approval.Decision)
Approval = _model(
    approval.Approval,
    untyped="arguments",
    id="Also the call's id.",
    arguments="Exactly what will run, with secrets masked.",
)

_PUBLISHED: dict[str, Any] = {name: option.published for name, option in OPTIONS.items() if option.published}
_Options: Any = create_model("Options", **_PUBLISHED)


class Tool(_Options):  # type: ignore[misc]
    name: str
    description: str
    parameters: dict[str, Any]
    version: str
    groups: list[str]
    enabled: bool
    outage: Annotated[str | None, Field(description="Why it is out of service.")]
    created_at: datetime
    may_pause: Annotated[bool | None, Field(description="In lists: whether a call may need approval.")] = None
    depends_on: Annotated[
        dict[str, list[str]] | None,
        Field(description="In lists: the `tools` and `labels` whose calls bear on how its own are judged."),
    ] = None
    needs_history: Annotated[
        bool | None, Field(description="In lists: whether the policy needs to know its calls' conversation.")
    ] = None


class Version(Tool):
    served: bool
    pinned: bool
    held: bool
    has_handler: bool


class Versions(BaseModel):
    versions: list[Version]


class Tools(BaseModel):
    tools: Annotated[
        list[Tool | dict[str, Any]],
        Field(description="With `format`, the value of that API's `tools` field."),
    ]


class ToolPage(Tools):
    next_cursor: str | None
    digest: Annotated[str, Field(description="Stands for the whole list, across its pages.")]
    groups: Annotated[dict[str, str], Field(description="Descriptions by name.")]
    scenes: Annotated[dict[str, list[str]], Field(description="Groups by scene.")]
    is_personal: Annotated[bool, Field(description="Others with your roles may get another list.")] = False
    reads_user_messages: Annotated[bool, Field(description="The policy needs POST /v1/user-messages.")] = (
        False
    )


class RecordPage(BaseModel):
    calls: list[Record]  # type: ignore[valid-type]
    next_cursor: str | None


class ChangePage(BaseModel):
    changes: list[Change]  # type: ignore[valid-type]
    cursor: Annotated[str, Field(description="For reading on, even if there were none.")]
    has_more: Annotated[bool, Field(description="Whether reading on at once may give more.")]


class Suspensions(BaseModel):
    suspensions: list[Suspension]  # type: ignore[valid-type]


class Conversation(BaseModel):
    id: str
    calls: list[Record]  # type: ignore[valid-type]


class Approvals(BaseModel):
    approvals: list[Approval]  # type: ignore[valid-type]


class Readiness(BaseModel):
    ready: bool
    store: Literal["up", "down"]
    sources: Annotated[dict[str, int], Field(description="How many are up, down and connecting.")]
    rate_limits: Annotated[Literal["shared", "local"], Field(description="Shared while Redis answers.")]


class Reloaded(BaseModel):
    added: list[str]
    changed: list[str]
    removed: list[str]
    needs_restart: list[str] = Field(
        description="Settings that differ from those in force, and were not applied."
    )
