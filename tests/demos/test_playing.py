import re
import subprocess

import pytest

from tests.support import COMMAND, eventually, run_command

OUTCOMES = {
    "shop": "ok ok invalid denied denied pending ok rate_limited",
    "calculator": "ok ok ok error",
    "database": "ok ok ok denied",
    "email": "ok ok ok ok pending denied",
}


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", OUTCOMES)
def test_each_demo_plays_to_its_end_without_a_terminal(tmp_path, name, language):
    done = run_command(tmp_path, "demo", name, "--lang", language)
    assert done.returncode == 0, done.stderr
    assert (
        re.findall(r"^ +(ok|error|invalid|denied|pending|rate_limited):", done.stdout, re.M)
        == OUTCOMES[name].split()
    )
    assert ("脚本" if language == "zh" else "script") in done.stdout.splitlines()[1]
    assert len(done.stdout.splitlines()) < 60
    assert list(tmp_path.iterdir()) == []


def test_the_web_demo_speaks_only_chinese(tmp_path):
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        subprocess.Popen([*COMMAND, "demo", "--web", "--lang", "zh"], stdout=file, stderr=file) as demo,
    ):
        try:
            eventually(lambda: b"Ctrl-C" in log.read_bytes(), 120)
        finally:
            demo.terminate()
    [link] = [line for line in log.read_text("utf-8").splitlines() if not re.search("[一-鿿]", line)]
    assert re.fullmatch(r" +http://localhost:\d+/welcome/\S+", link)
