import pytest

from toolcrib import DefinitionError, Quota


@pytest.mark.parametrize(
    ("period", "seconds"),
    [("45s", 45), ("30 secs", 30), ("90m", 5400), ("1.5 Hours", 5400), ("天", 86400), ("week", 604800)],
)
def test_a_rate_limit_takes_the_periods_that_a_quota_takes(registry, period, seconds):
    Quota(tool="*", at_most=5, window=period)
    for name, written in (("slash", f"5/{period}"), ("word", f"5 per {period}")):
        registry.register(lambda: None, name=name, rate_limit=written)
        *_, fifth, sixth = [registry.execute(name) for _ in range(6)]
        assert fifth.status == "ok" and f"is 5 calls in {seconds} seconds" in sixth.text


@pytest.mark.parametrize("written", ["5/ms", "5/M", "5/month", "5/0.5s", "5/0 days", "0/day", "5/", "5", 5])
def test_a_rate_that_is_unclear_or_cannot_be_kept_is_refused(registry, written):
    with pytest.raises(DefinitionError, match="rate_limit must be like '10/minute'"):
        registry.register(lambda: None, name="send", rate_limit=written)
