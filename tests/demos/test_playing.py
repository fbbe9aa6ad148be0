import re

import pytest

from tests.in_process import run_in

OUTCOMES = {
    "shop": "ok ok invalid denied denied pending ok rate_limited",
    "calculator": "ok ok ok error",
    "database": "ok ok ok denied",
    "email": "ok ok ok ok pending denied",
}


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", OUTCOMES)
def test_each_demo_plays_to_its_end_without_a_terminal(tmp_path, name, language):
    done = run_in(tmp_path, "demo", name, "--lang", language)
    assert done.returncode == 0, done.stderr
    assert (
        re.findall(r"^ +(ok|error|invalid|denied|pending|rate_limited):", done.stdout, re.M)
        == OUTCOMES[name].split()
    )
    assert ("脚本" if language == "zh" else "script") in done.stdout.splitlines()[1]
    assert len(done.stdout.splitlines()) < 60
    assert list(tmp_path.iterdir()) == []
