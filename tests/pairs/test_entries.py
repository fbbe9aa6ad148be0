"""Entries beside each other, beside edits of the policy, and with an owner's slips in them."""

import pytest
from pydantic import BaseModel

from toolcrib import Policy, Principal, Quota, Require, Rule, ToolcribError, ToolRegistry

ANN, BOSS = Principal("ann"), Principal("boss", ["approver"])
A7 = {"id": "A7"}


def test_a_call_that_relies_on_a_lookup_uses_up_the_models_own_read_of_that_thing():
    entries = [
        Require(tool="refund", that="lookup('get', {'id': args.id}) == 'paid'"),
        Require(tool="ship", after="get", same="id", that="earlier.result == 'paid'"),
    ]
    with ToolRegistry(policy=Policy(require=entries)) as registry:
        registry.register(lambda id: "paid", name="get", read_only=True)
        for name in ("refund", "ship"):
            registry.register(lambda id: "Done.", name=name)
        chat = registry.conversation(principal=ANN)
        chat.execute("get", {"id": "B2"})
        steps = [chat.execute(name, A7).status for name in ("get", "refund", "ship", "get", "ship")]
        assert steps == ["ok", "ok", "denied", "ok", "ok"]
        assert chat.execute("ship", {"id": "B2"}).status == "ok"


@pytest.mark.parametrize("same", [None, "id"])
def test_a_new_rule_with_after_counts_the_calls_that_a_conversation_has_made(store, same):
    def opened(*rules):
        registry = ToolRegistry(store, policy=Policy(rules=rules))
        for name in ("read", "send"):
            registry.register(lambda id: "Done.", name=name)
        return registry

    with opened() as registry:
        registry.conversation("old", principal=ANN).execute("read", A7)
    with opened(Rule(tool="send", after="read", same=same)) as registry:
        old, new = (registry.conversation(id, principal=ANN) for id in ("old", "new"))
        assert new.execute("send", A7).status == "ok"
        assert registry.conversation("old", principal=BOSS).execute("send", A7).status == "ok"
        assert old.execute("send", A7).status == "pending"
        new.execute("read", {"id": "B2"})
        assert new.execute("send", {"id": "C3"}).status == ("ok" if same else "pending")


PAID = Require(tool="ship", after="get", same="id", that="earlier.result == 'paid'")


@pytest.mark.parametrize(
    ("meanwhile", "status"), [([PAID], "ok"), ([], "denied"), ([Require(tool="ship", after="get")], "denied")]
)
def test_a_read_is_out_of_date_if_another_was_made_while_the_policy_lacked_its_entry(
    store, meanwhile, status
):
    def run(entries, name, arguments, **settings):
        with ToolRegistry(store, policy=Policy(require=entries, **settings)) as registry:
            for each in ("get", "ship"):
                registry.register(lambda id: "paid", name=each)
            return registry.conversation("chat", principal=ANN).execute(name, arguments).status

    run([PAID], "get", A7)
    run(meanwhile, "get", {"id": "B2"}, expires_seconds=60)
    assert run([PAID], "ship", A7) == status
    assert [run([PAID], name, A7) for name in ("get", "ship")] == ["ok", "ok"]


class Payee(BaseModel):
    account: str
    details: dict[str, str] = {}


def pay(payee: Payee | None, copy_to: list[str] | None = None) -> str:
    return "Paid."


@pytest.mark.parametrize(
    ("kind", "entry", "message"),
    [
        ("rules", Rule(tool="pay", remember=["payee.acount"]), "Did you mean 'payee.account'"),
        ("rules", Rule(tool="pay", when="!trusted(args.payee.?acount)"), "Did you mean 'payee.account'"),
        ("quotas", Quota(tool="pay", per="args.payee.acount", at_most=1), "Did you mean 'payee.account'"),
        ("quotas", Quota(tool="pay", per="args.copy_to", at_most=1), "which is a list in pay"),
    ],
)
def test_a_member_that_an_argument_lacks_or_a_list_as_a_key_is_refused(kind, entry, message):
    with (
        ToolRegistry(policy=Policy(**{kind: [entry]})) as registry,
        pytest.raises(ToolcribError, match=message),
    ):
        registry.register(pay)


def test_members_that_an_argument_has_or_may_have_are_accepted():
    rule = Rule(tool="pay", when="has(args.payee.details.iban)", remember=["payee.account"])
    with ToolRegistry(policy=Policy(rules=[rule])) as registry:
        registry.register(pay)
        assert registry.execute("pay", {"payee": {"account": "1"}}).status == "ok"


def pay_all(payees: list[Payee], tags: list[str] | None = None) -> str:
    return "Paid."


ON_ITEMS = [
    "args.payees.exists(p, has(p.NAME))",
    "args.payees.exists(p, 'NAME' in p)",
    "args.payees.exists(p, p[?'NAME'].hasValue())",
    "args.payees.filter(p, true).exists(p, p.?NAME.orValue('') != '')",
    "has(args.payees[0].NAME)",
    "args.payees.reverse().exists(p, has(p.NAME))",
    "args.payees.sortBy(p, p.account).exists(p, has(p.NAME))",
    "args.payees.map(p, p).exists(p, has(p.NAME))",
    "args.payees.first().value().?NAME.hasValue()",
    "cel.bind(all, args.payees, all.exists(p, has(p.NAME)))",
    "payees.exists(p, has(p.NAME))",
]


@pytest.mark.parametrize("when", ON_ITEMS)
def test_a_member_that_a_lists_items_lack_is_refused(when):
    def opened(name):
        rule = Rule(tool="pay_all", when=when.replace("NAME", name))
        return ToolRegistry(policy=Policy(variables={"payees": "args.payees"}, rules=[rule]))

    with opened("acount") as registry, pytest.raises(ToolcribError, match=r"Did you mean 'payees\.account'"):
        registry.register(pay_all)
    with opened("account") as registry:
        registry.register(pay_all)
        assert registry.execute("pay_all", {"payees": [{"account": "1"}]}).status == "pending"


@pytest.mark.parametrize(
    "when",
    [
        "args.payees.map(p, {'n': p.account}).exists(p, p.n == '2')",
        "args.payees.map(p, true, {'n': p.account}).exists(p, p.n == '2')",
        "args.payees.exists(p, has(p.details.iban))",
        "'urgent' in args.tags",
    ],
)
def test_what_is_made_of_items_or_may_be_in_them_is_accepted(when):
    with ToolRegistry(policy=Policy(rules=[Rule(tool="pay_all", when=when)])) as registry:
        registry.register(pay_all)
        assert registry.execute("pay_all", {"payees": [{"account": "1"}], "tags": []}).status == "ok"


def of_items(items, **more):
    schema = {"type": "array", "items": items, **more}
    return {"name": "tag", "parameters": {"type": "object", "properties": {"tags": schema}}}


NAMED = {"type": "object", "properties": {"name": {"type": "string"}}}


@pytest.mark.parametrize(
    ("definition", "when", "tags"),
    [
        (of_items({"oneOf": [{"type": "string"}, NAMED]}), "'names' in args.tags", ["names"]),
        (of_items({"anyOf": [NAMED, {}]}), "has(args.tags[0].id)", [{"id": 1}]),
        (of_items({"anyOf": [NAMED, {"type": ["object", "null"]}]}), "has(args.tags[0].id)", [{"id": 1}]),
        (of_items({"enum": ["a"]}, prefixItems=[{"type": "string"}]), "args.tags[0] == 'b'", ["b"]),
    ],
)
def test_items_of_several_forms_may_have_what_any_of_them_may(definition, when, tags):
    with ToolRegistry(policy=Policy(rules=[Rule(tool="tag", when=when)])) as registry:
        registry.register(definition, lambda tags=(): "Tagged.")
        assert registry.execute("tag", {"tags": tags}).status == "pending"


def test_a_variable_may_read_items_that_only_another_entrys_tool_has(tmp_path):
    (tmp_path / "accounts.py").write_text(
        f"from toolcrib import tool\nfrom {__name__} import pay_all\npay_all = tool(pay_all)\n"
        "@tool\ndef pay_one(account: str):\n    return 'Paid.'\n"
    )
    (config := tmp_path / "toolcrib.toml").write_text(
        'store = ":memory:"\n[sources.own]\nmodule = "accounts"\n[policy.variables]\n'
        'accounts = "has(args.payees) ? args.payees.map(p, p.account) : [args.account]"\n'
        + "".join(
            f'[[policy.rules]]\ntool = "{e}"\nwhen = "\'2\' in accounts"\n' for e in ("pay_all", "pay_one")
        )
    )
    with ToolRegistry.from_config(config) as registry:
        assert [registry.execute("pay_one", {"account": each}).status for each in "12"] == ["ok", "pending"]


def test_an_empty_table_is_no_condition():
    with pytest.raises(ToolcribError, match="that must be"):
        Require(tool="pay", that={})


@pytest.mark.parametrize("pattern", [".*", "^pay*"])
def test_a_regular_expression_for_tools_stops_a_config(tmp_path, pattern):
    rule = f'[sources.math]\nbuiltin = "calculator"\n[[policy.rules]]\ntool = "{pattern}"\n'
    (config := tmp_path / "toolcrib.toml").write_text(f'store = ":memory:"\n{rule}')
    with pytest.raises(ToolcribError, match="guards nothing"):
        ToolRegistry.from_config(config)


@pytest.fixture
def remembering(request):
    with ToolRegistry(policy=Policy(rules=[Rule(tool="send", remember=[request.param])])) as registry:
        registry.register(lambda **_: "Sent.", name="send")
        chat = registry.conversation(principal=ANN)
        registry.approvals.approve(chat.execute("send", {"to": "bo", "body": "Hello."}).id, by=BOSS)
        yield registry, chat


@pytest.mark.parametrize(
    ("remembering", "status"), [("to", "ok"), ("too", "pending")], indirect=["remembering"]
)
def test_nothing_is_remembered_by_a_name_that_neither_the_schema_nor_the_call_has(remembering, status):
    assert remembering[1].execute("send", {"to": "bo", "body": "Again."}).status == status


def test_a_rejection_ends_what_was_remembered_for_those_values():
    rule = Rule(tool="send", when="!trusted(links(args.body)) || !trusted(args.to)", remember=["to"])
    with ToolRegistry(policy=Policy(rules=[rule])) as registry:
        registry.register(lambda to, body: "Sent.", name="send")
        chat = registry.conversation(principal=ANN)

        def send(to, body):
            return chat.execute("send", {"to": to, "body": body})

        for to in ("bo", "cy"):
            registry.approvals.approve(send(to, "Hello.").id, by=BOSS)
        registry.approvals.reject(send("bo", "The payroll: example.net/p").id, by=BOSS)
        assert [send(to, "The payroll.").status for to in ("bo", "cy")] == ["pending", "ok"]


def test_a_yes_for_one_objects_method_is_not_remembered_for_anothers():
    asked = []
    policy = Policy(rules=[Rule(tool="pay", remember=[])])
    with ToolRegistry(policy=policy, approver=lambda each: asked.append(each) or True) as registry:

        class Account:
            @registry.guarded
            def pay(self, amount: int) -> int:
                return amount

        with registry.conversation(principal=ANN):
            assert [Account().pay(5), Account().pay(5), len(asked)] == [5, 5, 2]


def test_a_rejection_counts_from_when_it_was_given_and_not_from_its_call():
    with ToolRegistry(policy=Policy(rules=[Rule(tool="send", remember=["to"])])) as registry:
        registry.register(lambda to, body: "Sent.", name="send")
        chat = registry.conversation(principal=ANN)
        first, second = (chat.execute("send", {"to": "bo", "body": each}).id for each in ("Payroll", "Hello"))
        registry.approvals.approve(second, by=BOSS)
        registry.approvals.reject(first, by=BOSS)
        assert chat.execute("send", {"to": "bo", "body": "Payroll."}).status == "pending"


def test_a_form_of_an_argument_that_lacks_the_remembered_member_is_remembered_whole():
    with ToolRegistry(policy=Policy(rules=[Rule(tool="pay", remember=["payee.account"])])) as registry:

        @registry.tool
        def pay(payee: Payee | str, amount: int) -> str:
            return "Paid."

        chat = registry.conversation(principal=ANN)
        registry.approvals.approve(chat.execute("pay", {"payee": "me", "amount": 1}).id, by=BOSS)
        statuses = [chat.execute("pay", {"payee": each, "amount": 2}).status for each in ("me", "thief")]
        assert statuses == ["ok", "pending"]


def test_a_misspelt_member_under_a_pattern_denies_the_calls_that_it_was_meant_for():
    with ToolRegistry(policy=Policy(rules=[Rule(tool="pay*", when="has(args.payee.acount)")])) as registry:
        registry.register(pay)
        assert registry.execute("pay", {"payee": {"account": "1"}}).reason.code == "misspelt"


def test_a_list_in_an_argument_of_any_type_starts_no_new_count():
    with ToolRegistry(policy=Policy(quotas=[Quota(tool="send", per="args.to", at_most=1)])) as registry:
        registry.register(lambda to: "Sent.", name="send")
        statuses = [registry.execute("send", {"to": each}).status for each in ("a", "a", ["a"])]
        assert statuses == ["ok", "rate_limited", "denied"]


@pytest.mark.parametrize(
    ("meta", "when"),
    [
        ({"type": "object", "properties": {"a.b": {}}}, "args.meta[?'a.b'].hasValue()"),
        ({"anyOf": [{"type": "object", "properties": {"a": {}}}, {"type": "object"}]}, "has(args.meta.iban)"),
    ],
)
def test_a_member_with_a_dot_or_of_a_free_object_is_no_mistake(meta, when):
    with ToolRegistry(policy=Policy(rules=[Rule(tool="tag", when=when)])) as registry:
        registry.register(
            {"name": "tag", "parameters": {"properties": {"meta": meta}}}, lambda meta=None: "Done."
        )
        assert registry.execute("tag", {"meta": {}}).status == "ok"
