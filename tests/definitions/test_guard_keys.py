import pytest
from mcp_types import ToolAnnotations

from toolcrib import DefinitionError

GUARDS = {
    "risk": """approval_required approvalRequired APPROVAL-REQUIRED approvalrequired aproval_required
        approvers
        auto_approve human_in_the_loop humanInLoop HITL requires_human needs_review manual_review ask_user
        require_confirmation user_consent destructive destructiveHint is_dangerous high_risk irreversible
        has_side_effects isConsequential four_eyes 需要审批 人工确认 是否高危 需要審核""",
    "roles": """admin_only adminOnly adminonly requires_admin staff_only auth requires_auth authRequired
        authentication authorized_users required_permissions required_role oauth_scopes allowed_users acl
        access_level login_required privileged restricted private requireMFA 仅管理员 需要登录 所需权限""",
    "rate_limit": "throttle max_calls_per_minute rateLimitPerUser daily_quota cooldown 调用频率",
    "timeout_seconds": "time_limit executionTimeout 超时时间",
    "redact": "sensitive_fields secretParams mask_args contains_pii do_not_log 敏感字段",
    "approval_note": "approvalNote approval_notes",
}
HARMLESS = """author authors authority category language preview asterisk owner license homepage deprecated
    created_at last_accessed human_readable_name search_scope rating keywords icon cost
    badminton json_only display_name x-approval-required _admin_only 作者 分类 人工智能"""


@pytest.mark.parametrize(
    ("key", "option"), [(key, option) for option, keys in GUARDS.items() for key in keys.split()]
)
def test_a_key_that_reads_like_a_guard_is_refused_with_the_real_option(registry, key, option):
    with pytest.raises(DefinitionError, match=f"'refund'.*no key '{key}'. Did you mean '{option}'"):
        registry.register({"name": "refund", key: True})


@pytest.mark.parametrize(
    "entry",
    [
        {"type": "function", "function": {"name": "refund", "admin_only": True}},
        {"type": "function", "function": {"name": "refund"}, "admin_only": True},
        {"name": "refund", "options": {"roles": ["admin"]}},
        {"name": "refund", "metadata": {"author": "ann", "adminOnly": True}},
        {"name": "refund", "meta": {"admin_only": True}},
        {"name": "refund", "annotations": {"admin_only": True}},
        {"name": "refund", "config": {"tool": {"admin_only": True}}},
        {"name": "refund", "parameters": {"type": "object", "admin_only": True}},
        {"name": "refund", "public": False},
        {"name": "refund", "visibility": "staff"},
    ],
)
def test_a_guard_is_found_in_a_wrapping_a_section_or_a_denial(registry, entry):
    with pytest.raises(DefinitionError, match="Did you mean 'roles'"):
        registry.register(entry)


def test_a_file_with_such_a_key_is_refused(registry, tmp_path):
    (path := tmp_path / "tools.yaml").write_text("tools:\n  - {name: refund, read_only: false}\n")
    with pytest.raises(DefinitionError, match=r"'read_only'.*'risk'.*wait for approval"):
        registry.load(path)


def test_other_keys_are_passed_over(registry):
    notes = dict.fromkeys(HARMLESS.split(), "text") | {"read_only": True, "visibility": "public"}
    sections = {"metadata": {"author": "ann"}, "annotations": {"openWorldHint": True}}
    tool = registry.register({"name": "refund"} | notes | sections)
    assert (tool.risk, tool.roles) == ("low", ())


@pytest.mark.parametrize(
    ("keys", "risk"),
    [
        ({"annotations": {"destructiveHint": True}}, "high"),
        ({"annotations": {"readOnlyHint": False}}, "high"),
        ({"annotations": {"readOnlyHint": True, "destructiveHint": True}}, "high"),
        ({"annotations": {"destructiveHint": False}}, "medium"),
        ({"annotations": {"readOnlyHint": True}}, "low"),
        ({"annotations": {"readOnlyHint": None, "destructiveHint": None}}, "low"),
        ({"annotations": ToolAnnotations(destructive_hint=True)}, "high"),
        ({"annotations": {"readOnlyHint": True}, "risk": "high"}, "high"),
        ({"annotations": {"destructiveHint": True}, "risk": "low"}, "high"),
    ],
)
def test_a_hint_raises_risk_and_never_lowers_it(registry, keys, risk):
    assert registry.register({"name": "drop"} | keys, handler=lambda: None).risk == risk
    assert registry.execute("drop").status == ("ok" if risk == "low" else "pending")
