"""The bodies of requests and replies, as the OpenAPI document describes them.

Replies are made by the `*_data` functions that the command line uses too, and do not pass through these.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from toolcrib.approvals.approval import ApprovalStatus
from toolcrib.base.calls import RiskLevel, Status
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


class RefusedCall(Request):
    tool: Annotated[str, Field(max_length=200)]
    status: Literal["invalid", "not_found"]
    text: Annotated[str, Field(max_length=2000)]


class ReasonCode(BaseModel):
    code: Annotated[str, Field(description="Stays the same when the text is reworded.")]
    values: dict[str, Any]


class Problem(BaseModel):
    detail: str
    reason: ReasonCode | None = None


class Media(BaseModel):
    data: Annotated[str, Field(description="Base64.")]
    mime_type: str
    uri: str | None


class Question(BaseModel):
    name: str
    message: str
    answer_schema: Annotated[dict[str, Any], Field(alias="schema", description="The answer's JSON Schema.")]
    number: int
    expires_at: datetime


class Result(BaseModel):
    id: str
    status: Status
    value: Annotated[Any, Field(description="What the handler returned.")]
    text: Annotated[str, Field(description="What the model reads.")]
    repairs: list[str]
    media: list[Media]
    reason: ReasonCode | None
    question: Annotated[Question | None, Field(description="Only while the call waits for an answer.")] = None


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


class Verdict(BaseModel):
    entry: str
    effect: Literal["denied", "rate_limited", "held", "waived"]
    enforced: bool


class Record(BaseModel):
    id: str
    created_at: datetime
    tool: str
    version: str
    risk: str
    principal: str
    status: Status
    duration_ms: float
    arguments: Annotated[Any, Field(description="With secrets masked.")]
    repairs: list[str]
    text: str
    detail: Annotated[str, Field(description="Such as a traceback. Empty except for an admin.")]
    reason: ReasonCode | None
    conversation: str | None
    tenant: str | None
    policy: list[Verdict]
    migrated: Annotated[bool, Field(description="Written by release 0.1, and sealed only later.")]


class RecordPage(BaseModel):
    calls: list[Record]
    next_cursor: str | None


class Conversation(BaseModel):
    id: str
    calls: list[Record]


class Decision(BaseModel):
    by: str
    approved: bool
    reason: str
    at: datetime
    second_factor: str


class Approval(BaseModel):
    id: Annotated[str, Field(description="Also the call's id.")]
    status: ApprovalStatus
    tool: str
    version: str
    risk: RiskLevel
    principal: str
    arguments: Annotated[Any, Field(description="Exactly what will run, with secrets masked.")]
    note: str
    created_at: datetime
    expires_at: datetime | None
    approvers: int
    second_factor: bool
    decisions: list[Decision]
    roles: list[str]
    self_approval: bool
    conversation: str | None
    tenant: str | None
    run_id: str | None
    policy: list[Verdict]
    editable: list[str]
    revision: int


class Approvals(BaseModel):
    approvals: list[Approval]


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
