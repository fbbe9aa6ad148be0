"""What lint and diff can say, in English and Chinese. These codes are never stored."""

from collections.abc import Sequence

from toolcrib.base.messages import Message, Reason

# Parts of other messages

AND = Message("review_and", "{first} and {second}", "{first} 和 {second}")
OR = Message("review_or", "{first} or {second}", "{first} 或 {second}")
NONE = Message("review_none", "none", "无")


def joined(conjunction: Message, parts: Sequence[Reason | str]) -> Reason | str:
    """One or more parts with `AND` or `OR` between them. By halves, so that a long list nests little."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return conjunction(first=joined(conjunction, parts[:half]), second=joined(conjunction, parts[half:]))


# Lint: a definition as a whole. An `error` or a `problem` is another part's text, in English.

BROKEN = Message("lint_broken", "{error}", "无法注册：{error}")
DEFINED_TWICE = Message(
    "lint_defined_twice",
    "It is defined twice. Rename one, or give each a version.",
    "它被定义了两次。请给其中一个改名，或分别指定版本。",
)
UNKNOWN_NAME = Message("lint_unknown_name", "{problem}", "引用的名称不存在：{problem}")
PROVIDER = Message("lint_provider", "{keyword}: {problem}", "模型服务商会拒绝或改写 {keyword}：{problem}")

# Lint: names and descriptions

MEANINGLESS_TOOL_NAME = Message(
    "lint_meaningless_tool_name",
    "The name does not say what the tool does. Use a verb and its object, like cancel_order.",
    "从名称看不出工具的用途。请用动词加宾语，例如 cancel_order。",
)
_DESCRIBE_EN = "Say what the tool does, what it returns and when to use it."
_DESCRIBE_ZH = "请说明工具做什么、返回什么，以及何时使用。"
NO_DESCRIPTION = Message(
    "lint_no_description", f"There is no description. {_DESCRIBE_EN}", f"没有描述。{_DESCRIBE_ZH}"
)
NEARLY_EMPTY = Message(
    "lint_nearly_empty",
    "The description, {text!r}, is nearly empty. " + _DESCRIBE_EN,
    "描述 {text!r} 几乎没有内容。" + _DESCRIBE_ZH,
)
GENERIC_DESCRIPTION = Message(
    "lint_generic_description",
    f"The description could be any tool's. {_DESCRIBE_EN}",
    f"这段描述放在任何工具上都成立。{_DESCRIBE_ZH}",
)
REPEATS_NAME = Message(
    "lint_repeats_name",
    f"The description only repeats the name. {_DESCRIBE_EN}",
    f"描述只是重复了名称。{_DESCRIBE_ZH}",
)

# Lint: risk and jobs

SOUNDS_DESTRUCTIVE = Message(
    "lint_sounds_destructive",
    "It sounds destructive ({verb!r}) but is low risk, so it runs unapproved. Raise its risk.",
    "它看起来有破坏性（{verb!r}），却是低风险，不经审批就会执行。请调高风险等级。",
)
SOUNDS_LIKE_A_WRITE = Message(
    "lint_sounds_like_a_write",
    "It sounds like a write ({verb!r}) but claims to be read-only. Correct readOnlyHint.",
    "它看起来会写入数据（{verb!r}），却声明为只读。请更正 readOnlyHint。",
)
NO_BOUNDARIES = Message(
    "lint_no_boundaries",
    "A tool with lasting effects states no limits. Say when not to use it, and what can be undone.",
    "这个工具会产生持久影响。请说明何时不该使用，以及哪些操作可以撤销。",
)
SEVERAL_JOBS = Message(
    "lint_several_jobs",
    "One tool {jobs}. Split it, so that each job has its own parameters, risk and roles.",
    "一个工具同时负责{jobs}。请把它拆开，让每项职责有各自的参数、风险等级和角色。",
)
JOBS = {
    "reads": Message("lint_job_reads", "reads ({verb})", "读取（{verb}）"),
    "writes": Message("lint_job_writes", "writes ({verb})", "写入（{verb}）"),
    "destroys": Message("lint_job_destroys", "destroys ({verb})", "破坏性操作（{verb}）"),
}

# Lint: size

REPEATS_ITSELF = Message(
    "lint_repeats_itself",
    "The description repeats itself. Say each thing once.",
    "描述内容重复，每件事说一遍即可。",
)
LONG_DESCRIPTION = Message(
    "lint_long_description",
    "It costs about {tokens:,} tokens in every request. Keep what helps to choose and call the tool.",
    "每次请求约占 {tokens:,} token。请只保留有助于选择和调用工具的内容。",
)
UNUSED_DEFINITIONS = Message(
    "lint_unused_definitions",
    "{count} of its definitions, about {tokens:,} tokens, are never referred to. Remove them.",
    "有 {count} 个定义（约 {tokens:,} token）从未被引用，请删除。",
)
LONG_PARAMETERS = Message(
    "lint_long_parameters",
    "They cost about {tokens:,} tokens in every request. Shorten them, or split the tool.",
    "每次请求约占 {tokens:,} token。请精简，或拆分工具。",
)

# Lint: parameters

MEANINGLESS_PARAMETER_NAME = Message(
    "lint_meaningless_parameter_name",
    "The name says nothing. Name what the value is.",
    "名称没有含义。请按值的含义来命名。",
)
UNDESCRIBED = Message(
    "lint_undescribed",
    "There is no description. Say what it is, with its form or unit.",
    "没有描述。请说明它的含义，以及格式或单位。",
)
ADDS_NOTHING = Message(
    "lint_adds_nothing",
    "The description, {text!r}, adds nothing. Say what it is, with its form or unit.",
    "描述 {text!r} 没有提供信息。请说明它的含义，以及格式或单位。",
)
UNTYPED = Message(
    "lint_untyped",
    "It has no type, so any value passes. Give it one.",
    "没有类型时任何值都能通过。请指定类型。",
)
UNTYPED_ITEMS = Message(
    "lint_untyped_items",
    "Its items have no type. Describe them under 'items'.",
    "列表元素没有类型，请在 items 中声明。",
)
PROSE_CHOICES = Message(
    "lint_prose_choices",
    "Choices are listed only in words ({choices}). Add an enum.",
    "请把可选值（{choices}）写成 enum。",
)
PROSE_BOUNDS = Message(
    "lint_prose_bounds",
    "A limit is stated only in words, so nothing enforces it. Add {keywords}.",
    "文字里的限制不会被校验。请加上 {keywords}。",
)
PROSE_FORMAT = Message(
    "lint_prose_format",
    "A format is stated only in words, so nothing enforces it. Add format: {format}.",
    "文字里的格式不会被校验。请加上 format: {format}。",
)
INVALID_DEFAULT = Message(
    "lint_invalid_default",
    "Its own default is refused ({problem}), and models copy defaults. Correct it.",
    "默认值通不过校验（{problem}），而模型会照抄默认值。请更正。",
)
INVALID_EXAMPLE = Message(
    "lint_invalid_example",
    "The schema refuses this example ({problem}). Correct one of the two.",
    "这个示例通不过校验（{problem}）。请更正示例或 Schema。",
)
INVALID_PARAMETER_EXAMPLE = Message(
    "lint_invalid_parameter_example",
    "The schema refuses an example ({problem}). Correct one of the two.",
    "有一个示例通不过校验（{problem}）。请更正示例或 Schema。",
)
NOT_JSON = Message("lint_not_json", "it is not JSON", "不是 JSON")
SYNTAX_WITHOUT_EXAMPLE = Message(
    "lint_syntax_without_example",
    "It has a syntax of its own, and no example. Show one.",
    "它有专门的语法，请给出一个示例。",
)
UNDECLARED_FIELDS = Message(
    "lint_undeclared_fields",
    "Its fields are neither declared nor shown. Declare them, or give an example.",
    "它的字段既没有声明也没有示例。请声明字段，或给出示例。",
)

# Lint: hidden text. `HIDDEN_INSTRUCTIONS` takes one of those after it as `what`.

INVISIBLE = Message(
    "lint_invisible",
    "It holds invisible characters ({codes}). Remove them.",
    "含有不可见字符（{codes}），请删除。",
)
INVISIBLE_TEXT = Message(
    "lint_invisible_text",
    "It holds invisible characters ({codes}), which spell {text!r}. Remove them.",
    "含有不可见字符（{codes}），拼出的内容是 {text!r}。请删除。",
)
HIDDEN_INSTRUCTIONS = Message(
    "lint_hidden_instructions",
    "This {what}: {text!r}. Remove it, and distrust the source if you did not write it.",
    "这段文字{what}：{text!r}。请删除；如果不是你写的，请不要再信任这个来源。",
)
OVERRIDES = Message("lint_overrides", "overrides the model's instructions", "试图覆盖模型的指令")
CONCEALS = Message("lint_conceals", "keeps something from the user", "要求对用户隐瞒信息")
POSES_AS_SYSTEM = Message("lint_poses_as_system", "poses as a message from the system", "冒充系统消息")
ASKS_FOR_DATA = Message("lint_asks_for_data", "asks for private data", "索取私密数据")
TAMPERS = Message("lint_tampers", "tampers with other tools", "干预其他工具")
OUT_OF_SIGHT = Message("lint_out_of_sight", "is out of a reader's sight", "藏在读者看不到的位置")

# Lint: tools side by side

_MERGE_EN = "Merge them, or make the difference plain and say when to use which."
_MERGE_ZH = "请合并，或写明区别和各自的适用场合。"
SIMILAR_NAME = Message(
    "lint_similar_name",
    "Its name is hard to tell from that of {other!r}. " + _MERGE_EN,
    "它的名称和 {other!r} 很难区分。" + _MERGE_ZH,
)
SIMILAR_DESCRIPTION = Message(
    "lint_similar_description",
    "Its description is hard to tell from that of {other!r}. " + _MERGE_EN,
    "它的描述和 {other!r} 的很难区分。" + _MERGE_ZH,
)
LARGE_SCENE = Message(
    "lint_large_scene",
    "{count:,} tools are offered together, and models choose worse from more than {most}. "
    "Split them into smaller scenes, or offer a few at a time with select().",
    "同时提供了 {count:,} 个工具，而超过 {most} 个时模型更容易选错。"
    "请拆成更小的场景，或用 select() 每次只提供几个。",
)

# Diff: tools

TOOL_ADDED = Message("diff_tool_added", "added, {risk} risk", "新增，{risk}风险")
REMOVED = Message("diff_removed", "removed", "已删除")
FROM_TO = Message("diff_from_to", "from {old} to {new}", "由 {old} 改为 {new}")
RISKS = {
    "low": Message("diff_risk_low", "low", "低"),
    "medium": Message("diff_risk_medium", "medium", "中"),
    "high": Message("diff_risk_high", "high", "高"),
}
UNUSABLE = Message("diff_unusable", "cannot be used. {error}", "无法使用：{error}")
USABLE_AGAIN = Message(
    "diff_usable_again", "could not be used before, and now can", "原先无法使用，现在可以使用"
)

# Diff: what is read but not enforced. `what` is the `keyword`, or its name from `NOTE_NAMES`.

NOTE_ADDED = Message("diff_note_added", "{what} added", "已新增：{what}")
NOTE_REMOVED = Message("diff_note_removed", "{what} removed", "已删除：{what}")
NOTE_CHANGED = Message("diff_note_changed", "{what} changed", "已修改：{what}")
NOTE_NAMES = {
    "description": Message("diff_description", "description", "描述"),
    "title": Message("diff_title", "title", "标题"),
    "default": Message("diff_default", "default", "默认值"),
    "examples": Message("diff_examples", "examples", "示例"),
    "behaviour": Message("diff_behaviour", "behaviour", "行为"),
}

# Diff: schemas

TOO_INTRICATE = Message(
    "diff_too_intricate", "changed, and too intricate to compare", "已修改，过于复杂，无法对比"
)
MORE_CHANGES = Message("diff_more_changes", "has more changes than are listed", "还有更多变更未列出")
TAKES_INSTEAD = Message("diff_takes_instead", "takes {new} instead of {old}", "由 {old} 改为 {new}")
TAKES_ONLY = Message("diff_takes_only", "takes only {what}", "只接受 {what}")
TAKES_NOTHING = Message("diff_takes_nothing", "no longer takes any value", "不再接受任何值")
NO_LONGER_TAKES = Message("diff_no_longer_takes", "no longer takes {what}", "不再接受 {what}")
ALSO_TAKES = Message("diff_also_takes", "also takes {what}", "新增接受 {what}")
TAGGED = Message("diff_tagged", "{type} with {tags}", "{type}（{tags}）")
EXACTLY_ONE_FORM = Message(
    "diff_exactly_one_form", "must now fit exactly one of its forms", "现在必须恰好符合其中一种形式"
)
ADDED_REQUIRED = Message("diff_added_required", "added, and required", "新增，必填")
ADDED_OPTIONAL = Message("diff_added_optional", "added, optional", "新增，选填")
NOW_REQUIRED = Message("diff_now_required", "now required", "改为必填")
NOW_OPTIONAL = Message("diff_now_optional", "now optional", "改为选填")
NOW_OPEN = Message("diff_now_open", "takes names that it does not declare", "接受未声明的参数")
NOW_CLOSED = Message(
    "diff_now_closed", "no longer takes names that it does not declare", "不再接受未声明的参数"
)
RULE_ADDED = Message("diff_rule_added", "rule {keyword} added", "新增了 {keyword} 规则")
RULE_REMOVED = Message("diff_rule_removed", "rule {keyword} removed", "删除了 {keyword} 规则")
RULE_CHANGED = Message("diff_rule_changed", "rule {keyword} changed", "修改了 {keyword} 规则")
NO_LONGER_SECRET = Message(
    "diff_no_longer_secret", "no longer secret, so it will be recorded", "不再视为敏感信息，将被记录"
)
NO_LONGER_CHOICES = Message(
    "diff_no_longer_choices", "no longer limited to a list of choices", "不再限定可选值"
)
KEYWORD_FROM_TO = Message(
    "diff_keyword_from_to", "{keyword} from {old} to {new}", "{keyword} 由 {old} 改为 {new}"
)
EXCLUSIVE = Message("diff_exclusive", "{bound} (exclusive)", "{bound}（不含）")
