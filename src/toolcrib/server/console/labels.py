"""What the console calls the library's codes, and what it says when something is done."""

from enum import Enum

from toolcrib.base.messages import Phrase


class Notice(Enum):
    """Its name crosses a redirect in a cookie, so only our own sentences are shown, whoever set that."""

    CODE_SENT = Phrase("A code is on its way. It works for five minutes.", "验证码已发送，5 分钟内有效。")
    SETTLED = Phrase("The call is settled.", "已记录核实结果。")
    PASSWORD_CHANGED = Phrase(
        "Your password is changed, and other devices are signed out.", "密码已修改，其他设备已退出登录。"
    )
    FACTOR_ADDED = Phrase("The second factor is added.", "已添加该验证方式。")
    FACTOR_REMOVED = Phrase("The second factor is removed.", "已移除该验证方式。")
    SAVED = Phrase("Saved.", "已保存。")
    CONNECTED = Phrase("Your account is connected.", "账号已连接。")
    DISCONNECTED = Phrase("The connection is removed.", "连接已移除。")
    DISCONNECTED_HERE = Phrase(
        "The connection is removed. To be sure, withdraw the access at that service too.",
        "连接已移除。为稳妥起见，请同时在该服务中撤销授权。",
    )
    SUSPENDED = Phrase("The suspension is in force.", "暂停已生效。")
    UNSUSPENDED = Phrase("The suspension is lifted.", "暂停已解除。")
    ENABLED = Phrase("The tool is enabled.", "工具已启用。")
    DISABLED = Phrase("The tool is disabled.", "工具已停用。")
    BREAKER_CLOSED = Phrase("The breaker is closed.", "已解除熔断。")
    PINNED = Phrase("The tool is pinned to that version.", "工具已固定到该版本。")
    UNPINNED = Phrase("The tool follows its latest version again.", "工具已恢复使用最新版本。")
    ACCEPTED = Phrase("The change is accepted.", "已接受变更。")


LABELS = {
    "status": {
        "ok": Phrase("Succeeded", "成功"),
        "error": Phrase("Error", "错误"),
        "invalid": Phrase("Invalid arguments", "参数有误"),
        "not_found": Phrase("No such tool", "工具不存在"),
        "denied": Phrase("Denied", "未获准"),
        "rate_limited": Phrase("Rate limited", "已限流"),
        "unavailable": Phrase("Unavailable", "不可用"),
        "pending": Phrase("Waiting", "等待中"),
        "running": Phrase("Running", "执行中"),
        "timeout": Phrase("Timed out", "已超时"),
        "cancelled": Phrase("Cancelled", "已取消"),
        "unknown": Phrase("Outcome unknown", "结果未知"),
    },
    "outcome": {
        "failed": Phrase("Failed", "失败"),
        "refused": Phrase("Refused", "被拒绝"),
        "waiting": Phrase("Waiting or running", "等待或执行中"),
        "ran": Phrase("Ran", "已执行"),
        "unsettled": Phrase("Yet to be settled", "待核实"),
        "found": Phrase("To a known tool", "针对已有工具"),
    },
    "meaning": {
        "ok": Phrase("The call ran and succeeded.", "调用已成功执行。"),
        "error": Phrase("The call ran and failed.", "调用已执行，但失败了。"),
        "invalid": Phrase("The arguments were refused.", "参数未通过校验。"),
        "not_found": Phrase("The caller asked for a tool that does not exist.", "调用方请求的工具不存在。"),
        "denied": Phrase("The call was not allowed.", "这次调用未获准执行。"),
        "rate_limited": Phrase(
            "The caller was over the rate limit, so the call did not run.", "调用方超出频率限制，调用未执行。"
        ),
        "unavailable": Phrase(
            "The tool was out of service, so the call did not run.", "工具当时不可用，调用未执行。"
        ),
        "pending": Phrase("The call waits for a person.", "调用正在等待人工处理。"),
        "running": Phrase("The call is running.", "调用正在执行。"),
        "timeout": Phrase("The call ran out of time. It is safe to repeat.", "调用超时，可以放心重试。"),
        "cancelled": Phrase("The call was cancelled. It is safe to repeat.", "调用已取消，可以放心重试。"),
        "unknown": Phrase(
            "The call started and was then lost from sight. It may have had its effect.",
            "调用开始后失去了联系，可能已经生效。",
        ),
    },
    # By a reason's code, where the meaning of its status would mislead.
    "exact meaning": {
        "paused": Phrase("The call waits for its agent's run to be resumed.", "调用正在等待智能体恢复运行。"),
        **dict.fromkeys(
            ("cleared", "queued"),
            Phrase("The call is cleared, but has not run yet.", "调用已获准，尚未执行。"),
        ),
        **dict.fromkeys(
            ("quota_spent", "calls_spent", "over_quota"),
            Phrase("A quota had too little left, so the call did not run.", "配额余量不足，调用未执行。"),
        ),
    },
    "approval": {
        "pending": Phrase("Waiting", "等待中"),
        "approved": Phrase("Approved", "已批准"),
        "rejected": Phrase("Rejected", "已驳回"),
        "expired": Phrase("Expired", "已过期"),
        "cancelled": Phrase("Cancelled", "已取消"),
    },
    "verdict": {
        "denied": Phrase("Denied by", "拒绝依据"),
        "rate_limited": Phrase("Limited by", "限额依据"),
        "held": Phrase("Held by", "需审批，依据"),
        "waived": Phrase("Approval waived by", "免于审批，依据"),
        "remembered": Phrase("Earlier approval remembered by", "沿用此前的批准，依据"),
    },
    "trial": {
        "denied": Phrase("Would be denied by", "若生效会拒绝："),
        "rate_limited": Phrase("Would be limited by", "若生效会限额："),
        "held": Phrase("Would be held by", "若生效需审批："),
        "waived": Phrase("Approval would be waived by", "若生效免于审批："),
    },
    "did": {
        "denied": Phrase("Denied", "未获准"),
        "rate_limited": Phrase("Rate limited", "已限流"),
        "held": Phrase("Held for approval", "转入审批"),
        "waived": Phrase("Approval waived", "免于审批"),
        "remembered": Phrase("Remembered an approval", "沿用此前的批准"),
    },
    "would": {
        "denied": Phrase("Would have denied", "若生效会拒绝"),
        "rate_limited": Phrase("Would have limited", "若生效会限额"),
        "held": Phrase("Would have held", "若生效需审批"),
        "waived": Phrase("Would have waived approval", "若生效免于审批"),
    },
    "entries": {
        "require": Phrase("Requirements", "前提条件"),
        "quotas": Phrase("Quotas", "配额"),
        "rules": Phrase("Approval rules", "审批规则"),
    },
    "risk": {
        "low": Phrase("Low risk", "低风险"),
        "medium": Phrase("Medium risk", "中风险"),
        "high": Phrase("High risk", "高风险"),
    },
    "state": {
        "serving": Phrase("In service", "正常"),
        "disabled": Phrase("Disabled", "已停用"),
        "held": Phrase("Held for review", "变更待审核"),
        "unhealthy": Phrase("Unhealthy", "健康异常"),
        "source_down": Phrase("Source out of service", "工具来源不可用"),
        "breaker": Phrase("Breaker open", "已熔断"),
        "unbound": Phrase("No handler", "未绑定实现"),
    },
    "event": {
        "requested": Phrase("Requested", "发起调用"),
        "asked again": Phrase("Asked again", "再次发起"),
        "factor checked": Phrase("Second factor checked", "已通过二次验证"),
        "approved": Phrase("Approved", "已批准"),
        "rejected": Phrase("Rejected", "已驳回"),
        "expired": Phrase("Expired", "已过期"),
        "cancelled": Phrase("Cancelled", "已取消"),
        "edited": Phrase("Arguments changed", "参数已修改"),
        "refused": Phrase("Refused by the policy", "被策略拒绝"),
        "started": Phrase("Started", "开始执行"),
        "put back": Phrase("Put back in the queue", "放回队列"),
        "paused": Phrase("The tool paused its run", "工具暂停了运行"),
        "question asked": Phrase("Asked the user", "向用户提问"),
        "question answered": Phrase("The user answered", "用户已回答"),
        "question unanswered": Phrase("No answer was given", "未得到回答"),
        "lost": Phrase("Lost from sight", "失去联系"),
        "restored": Phrase("Restored from a backup", "已从备份恢复"),
        "finished late": Phrase("Finished late", "事后才完成"),
        "settled": Phrase("Settled", "已核实"),
        "settlement contradicted": Phrase("The outcome contradicts the settlement", "实际结果与核实结论不符"),
        "approval lapsed": Phrase("Approval no longer counts", "批准已失效"),
        "turned away": Phrase("Calls refused while the store was down", "存储中断期间被拒绝的调用次数"),
        "enable": Phrase("Enabled", "已启用"),
        "disable": Phrase("Disabled", "已停用"),
        "rollback": Phrase("Rolled back", "已回滚"),
        "unpin": Phrase("Unpinned", "已取消固定"),
        "close breaker": Phrase("Breaker closed", "已解除熔断"),
        "accept": Phrase("Change accepted", "已接受变更"),
        "held": Phrase("Held for review", "变更待审核"),
        "account created": Phrase("Account created", "创建账号"),
        "account enabled": Phrase("Account enabled", "启用账号"),
        "account disabled": Phrase("Account disabled", "停用账号"),
        "roles changed": Phrase("Roles changed", "修改角色"),
        "contact changed": Phrase("Contact changed", "修改接收地址"),
        "factor added": Phrase("Second factor added", "添加二次验证"),
        "factor removed": Phrase("Second factor removed", "移除二次验证"),
        "forgery found": Phrase("Found changed in the store", "发现在数据库中被改动"),
        "migrated": Phrase("Earlier records sealed", "已封存早期记录"),
        "erased": Phrase("A person's data erased", "已抹除个人数据"),
        "suspended": Phrase("Suspended", "已暂停"),
        "unsuspended": Phrase("Suspension lifted", "已解除暂停"),
        "pruned": Phrase("Old calls deleted", "已删除旧调用"),
        "audit key set": Phrase("Audit key set", "已设置审计密钥"),
        "audit key changed": Phrase("Audit key changed", "已更换审计密钥"),
        "reload": Phrase("Config reloaded", "重新加载配置"),
        "reload_refused": Phrase("Reload refused", "配置未能重新加载"),
        "connected": Phrase("Upstream account connected", "已连接上游账号"),
        "disconnected": Phrase("Upstream account disconnected", "已断开上游账号"),
        "key_created": Phrase("API key created", "创建 API 密钥"),
        "key_revoked": Phrase("API key revoked", "吊销 API 密钥"),
        "subject set": Phrase("Joined to single sign-on", "已关联单点登录"),
        "tenant set": Phrase("Moved into a tenant", "已归入租户"),
        "password set": Phrase("Password set", "设置密码"),
        "link made": Phrase("One-time link made", "生成一次性链接"),
    },
    "connection": {
        "authorized": Phrase("Connected", "已连接"),
        "expired": Phrase("Expired", "已过期"),
        "not_authorized": Phrase("Not connected", "未连接"),
    },
    "factor": {
        "passkey": Phrase("Passkey", "通行密钥"),
        "authenticator": Phrase("Authenticator app", "身份验证器"),
        "code": Phrase("One-time code", "一次性验证码"),
    },
    "role": {"admin": Phrase("Administrator", "管理员"), "approver": Phrase("Approver", "审批人")},
    "span": {
        "today": Phrase("Today", "今天"),
        "hour": Phrase("Last hour", "近 1 小时"),
        "day": Phrase("Last 24 hours", "近 24 小时"),
        "week": Phrase("Last 7 days", "近 7 天"),
        "month": Phrase("Last 30 days", "近 30 天"),
    },
    "effect": {
        "breaks": Phrase("Breaks callers", "不兼容"),
        "risk": Phrase("Raises risk", "风险升高"),
        "compatible": Phrase("Compatible", "兼容"),
    },
    "severity": {
        "error": Phrase("Error", "错误"),
        "warning": Phrase("Warning", "警告"),
        "info": Phrase("Advice", "建议"),
    },
    "rule": {
        "broken-definition": Phrase("The definition cannot be used", "定义无法使用"),
        "duplicate-name": Phrase("The name is defined twice", "名称重复"),
        "missing-description": Phrase("There is no description", "没有描述"),
        "invalid-example": Phrase("An example does not fit the schema", "示例不符合 Schema"),
        "hidden-characters": Phrase("The text holds invisible characters", "文本含有不可见字符"),
        "hidden-instructions": Phrase("The text gives the model hidden instructions", "文本暗藏给模型的指令"),
        "unknown-name": Phrase(
            "A rule or scene names something that does not exist", "规则或场景引用了不存在的名称"
        ),
        "vague-description": Phrase("The description is vague", "描述含糊"),
        "undescribed-parameter": Phrase("A parameter has no description", "参数缺少描述"),
        "untyped-parameter": Phrase("A parameter has no type", "参数缺少类型"),
        "prose-choices": Phrase(
            "Choices are only in prose, not in the schema", "可选值只写在文字里，未写入 Schema"
        ),
        "prose-bounds": Phrase(
            "Bounds are only in prose, not in the schema", "取值范围只写在文字里，未写入 Schema"
        ),
        "invalid-default": Phrase("A default does not fit its schema", "默认值不符合 Schema"),
        "meaningless-name": Phrase("A name says nothing", "名称没有含义"),
        "several-jobs": Phrase("The tool does several jobs", "一个工具承担了多项职责"),
        "confusable-tools": Phrase("It is easily confused with another tool", "容易与其他工具混淆"),
        "large-scene": Phrase("Too many tools are offered together", "同时提供的工具过多"),
        "token-waste": Phrase("The definition wastes tokens", "定义浪费 token"),
        "understated-risk": Phrase("The risk seems understated", "风险等级可能偏低"),
        "prose-format": Phrase(
            "A format is only in prose, not in the schema", "格式只写在文字里，未写入 Schema"
        ),
        "no-boundaries": Phrase(
            "The description does not say when not to use it", "描述没有说明何时不该使用"
        ),
        "no-examples": Phrase("There are no examples", "没有示例"),
    },
}
