from concurrent.futures import ThreadPoolExecutor

from toolcrib import Policy, Principal, ToolRegistry

ANN = Principal("ann")


def charging(store, effects, **options):
    registry = ToolRegistry(store)

    @registry.tool(**options)
    def charge(cents: int):
        effects.append(cents)
        return {"receipt": len(effects)}

    return registry


def test_a_key_returns_the_recorded_result_even_after_a_restart_or_past_a_limit(store, execute):
    effects = []
    with charging(store, effects, rate_limit="1/hour") as registry:
        first = execute(registry, "charge", {"cents": 5}, principal=ANN, idempotency_key="k")
        assert execute(registry, "charge", '{"cents": "5"}', principal=ANN, idempotency_key="k") == first
    with charging(store, effects) as registry:
        assert execute(registry, "charge", {"cents": 5}, principal=ANN, idempotency_key="k") == first
        repeats = [event for event in registry.audit.events(call_id=first.id) if event.kind == "asked again"]
    assert [event.actor for event in repeats] == ["ann", "ann"]
    assert effects == [5]


def test_a_key_belongs_to_one_caller_and_one_call(store):
    effects = []
    with charging(store, effects) as registry:
        registry.execute("charge", {"cents": 5}, principal=ANN, idempotency_key="k")
        assert (
            registry.execute("charge", {"cents": 6}, principal=ANN, idempotency_key="k").status == "invalid"
        )
        assert registry.execute("charge", {"cents": 5}, idempotency_key="k").value == {"receipt": 2}
    assert effects == [5, 5]


def test_racing_with_one_key_has_one_effect(store):
    effects = []
    with charging(store, effects) as registry, ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda _: registry.execute("charge", {"cents": 5}, idempotency_key="k"), range(16))
        )
    assert (effects, len({result.id for result in results})) == ([5], 1)


def test_repeating_a_key_after_approval_runs_the_call_once(store):
    effects = []
    with charging(store, effects, risk="medium") as registry:

        def ask():
            return registry.execute("charge", {"cents": 5}, principal=ANN, idempotency_key="k")

        registry.approvals.approve(ask().id, by=ANN)
        assert [ask().status, ask().status] == ["ok", "ok"]
    assert effects == [5]


def test_a_key_does_not_carry_an_approval_over_to_another_version(registry):
    registry.register(lambda: "old", name="pay", risk="high", version="1")
    id = registry.execute("pay", idempotency_key="k").id
    registry.approvals.approve(id, by=Principal("boss", roles=["approver"]))
    registry.register(lambda: "new", name="pay", description="Pay twice.", risk="high", version="2")
    repeated = registry.execute("pay", idempotency_key="k")
    assert (repeated.id, repeated.status) == (id, "pending")
    assert registry.resume(id).value == "old"


def test_an_expired_approval_is_denied_at_once_by_its_key_and_in_the_record(clock):
    with ToolRegistry(policy=Policy(expires_seconds=600)) as registry:
        registry.register(lambda: "paid", name="pay", risk="high")
        registry.execute("pay", idempotency_key="k")
        clock.move(600)
        assert registry.execute("pay", idempotency_key="k").status == "denied"
        id = registry.execute("pay").id
        clock.move(600)
        assert registry.audit.get(id).status == "denied"


def test_repeats_of_a_key_do_not_push_the_decision_off_the_timeline(store):
    with charging(store, [], risk="medium") as registry:
        id = registry.execute("charge", {"cents": 5}, principal=ANN, idempotency_key="k").id
        registry.approvals.approve(id, by=ANN)
        registry.resume(id)
        for _ in range(5):
            registry.execute("charge", {"cents": 5}, principal=ANN, idempotency_key="k")
        kinds = [event.kind for event in registry.audit.events(call_id=id, limit=4)]
    assert kinds == ["requested", "approved", "started", "asked again"]
