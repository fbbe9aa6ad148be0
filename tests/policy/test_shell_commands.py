"""`commands`: every command that a shell line runs, or no answer."""

import random
import shutil

import pytest

from tests.policy import shell_lines
from toolcrib import Policy, Require, ToolRegistry

MESSAGE = "\"$(cat <<'EOF'\nDon't `push` $(yet)\n\nEOFError\nEOF\n)\""


@pytest.fixture(scope="module")
def commands():
    """None if it is undecided."""
    found = []

    def note(arguments, facts):
        found[:] = facts.commands(arguments["line"])
        return True

    with ToolRegistry(policy=Policy(require=[Require(that=note)])) as registry:
        registry.register(lambda line: "", name="shell")
        yield lambda line: found[:] if registry.execute("shell", {"line": line}).status == "ok" else None


@pytest.fixture(scope="module")
def answer():
    """What a condition says of some command `c` in the line, or None."""
    tests = [
        "c.name == 'git' && 'push' in c.args",
        "c.args[0] == 'push'",
        "c.args[1] == 'main'",
        "size(c.args) == 2",
        "c.args == ['push', 'main']",
        "c.args.exists(a, true)",
        "c.args.map(a, 1) == [1, 1]",
        "c.args.last().orValue('') == 'main'",
        "'.env' in c.redirects",
        "'~/.env' in c.words",
    ]
    entries = [
        Require(tool=f"shell{number}", that=f"commands(args.line).exists(c, {test})")
        for number, test in enumerate(tests)
    ]
    with ToolRegistry(policy=Policy(require=entries)) as registry:
        for number in range(len(tests)):
            registry.register(lambda line: "", name=f"shell{number}")

        def ask(test, line):
            result = registry.execute(f"shell{tests.index(test)}", {"line": line})
            return None if "could not be checked" in result.text else result.status == "ok"

        yield ask


def test_each_line_lists_the_programs_that_it_runs(commands):
    expected = {
        "cd x && pytest -q 2>&1 | tail -5": "cd pytest tail",
        f"git commit -m {MESSAGE}": "cat git",
        'for f in *.py; do wc -l "$f"; done': "wc",
        "source .venv/bin/activate && make; bash script.sh; . ~/.bashrc": "source make bash .",
        "python - <<'EOF' 2>&1 | tail\n$(a)\nEOF\nls": "python tail ls",
        "cat <<EOF\n  $(a) `b` \\$(c)\nEOF": "a b cat",
        '/usr/bin/git; \\git; g"i"t; ./git; "$HOME/bin/git"': "git git git git git",
        'if [ -f "$f" ]; then a; elif [[ $? -eq 1 ]]; then (b); fi # c': "[ a b",
        "case $(a) in b) c;; esac; files=(d $(e)); export PATH=$HOME:$PATH": "a c e export",
        'while IFS= read -r x; do diff <(a) "${x%.py}"; done < f': "read a diff",
        "sudo -u me env A=1 timeout -s9 5 nice -n1 nohup a": "sudo env timeout nice nohup a",
        "env -S 'a b' c; time command d; command -v e": "env a time command d command",
        "ls | xargs -I{} sh -c 'a \"$1\"' _ {}": "ls xargs sh a",
        "bash -lc 'a | b'; eval 'c; d'; watch -n1 'e | f'": "bash a b eval c d watch e f",
        "bash <<'EOF'\na\nEOF\nsh <<< b": "bash a sh b",
        'find "$d" -name "$p" -exec a {} + -execdir a {} \\;': "find a a",
        "": "",
    }
    assert {line: " ".join(c.name for c in commands(line)) for line in expected} == expected


@pytest.mark.parametrize(
    ("line", "args", "redirects"),
    [
        ('echo \'你 好\' >文件.txt "b\\"" c\\ d 2>&1 <e', ["你 好", 'b"', "c d"], ["文件.txt", "e"]),
        (f"git commit -m {MESSAGE}", ["commit", "-m", "Don't `push` $(yet)\n\nEOFError"], []),
        ("{ a; b c >d; } 2>>e", ["c"], ["d", "e"]),
        ("sh -c 'a b' >c", ["b"], ["c"]),
        ("a >b && c <<<d", [], []),
        ("> a", [], ["a"]),
        ("[[ -f a ]] > b", [], ["b"]),
    ],
)
def test_a_command_has_its_arguments_and_files_without_quotes(commands, line, args, redirects):
    last = commands(line)[-1]
    assert (last.args, last.redirects) == (args, redirects)


def test_words_keep_the_programs_path_and_what_would_be_expanded(commands):
    assert commands('./git "$X" *.py >~/a')[0].words == ["./git", "$X", "*.py", "~/a"]


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(["$X", "$(a) b", "g{i,}t", "/bin/g?t", "$'\\x67it'", "gi\\\nt", "env $X"], id="name"),
        pytest.param(['eval "$x"', 'sh -c "$x"', "a | sh", ". <(a)", "a | bash /dev/stdin"], id="script"),
        pytest.param(["xargs sh -c", "xargs -I{} sh -c 'a {}'", "find $X", "sudo -s", "su"], id="wrapper"),
        pytest.param(["alias a=b", "trap a EXIT", "a() { b; }", "hash -p a b", "coproc a"], id="binding"),
        pytest.param(["BASH_ENV=a b", "export PS4=a", "env BASH_ENV=a b", "set -k", "fc"], id="setting"),
        pytest.param(["a $((x))", "((x))", "(\\\n(x))", "[[ x -eq 1 ]]", "let -p", "OPTIND=x"], id="sum"),
        pytest.param(["a ${b[x]}", "a[ x ]=1", 'read "$x"', "printf $! -v $x", "[ $x ]"], id="subscript"),
        pytest.param(["a ${b:-`c`}", "a ${b@P}", "a >&'$(b)'", "a 'b", "a \0", "a &>b c"], id="syntax"),
        pytest.param(["a <<E\nE\\\n\nb\nE", "a <<E #\\\nE\nb\nE", "sh <<E\nread -n1\n#a\nE"], id="heredoc"),
        pytest.param(["a $(b <<E\nE\ngit; push\n)", "bash <<<\\\n a", "a b\\"], id="misread"),
        pytest.param(["a " + "b" * 500_000, "$(" * 40 + "a" + ")" * 40, "env " * 40 + "a"], id="size"),
    ],
)
def test_a_line_that_could_hide_a_command_is_undecided(commands, lines):
    assert [line for line in lines if commands(line) is not None] == []


def test_a_long_heredoc_is_read_even_if_it_is_one_line(commands):
    assert [c.name for c in commands(f"cat >a <<EOF\n{'some text $b ' * 16_000}\nEOF\nc")] == ["cat", "c"]


@pytest.mark.parametrize(
    ("test", "answers"),
    [
        (
            "c.name == 'git' && 'push' in c.args",
            {"echo $HOME": False, "git $X push": True, "git $X": None, f"git commit -m {MESSAGE}": False},
        ),
        ("c.name == 'git' && 'push' in c.args", {"xargs git": None, "git p{u,}sh": None, "git a *": None}),
        ("c.args[0] == 'push'", {"git push $X": True, "git log $X": False, "git $X log": None}),
        ("c.args[1] == 'main'", {'git "$X" main': True, "git $X main": None, 'git "$@" main': None}),
        ("size(c.args) == 2", {'git a "$X"': True, "git a ~": True, "git a $X": None, "git a b *": None}),
        ("c.args == ['push', 'main']", {"git push main $X": None, 'git log "$X"': False}),
        ("c.args.exists(a, true)", {"git $X": None, "git a $X": True}),
        ("c.args.map(a, 1) == [1, 1]", {"git a $X": None}),
        ("c.args.last().orValue('') == 'main'", {"git main $X": None}),
        ("'.env' in c.redirects", {"a >.env 2>$X": True, "a >$X": None, "a $X >b": False}),
        ("'~/.env' in c.words", {"a $X >~/.env": True, "a $X": False}),
    ],
)
def test_a_computed_word_leaves_undecided_only_what_depends_on_it(answer, test, answers):
    assert {line: answer(test, line) for line in answers} == answers


@pytest.mark.skipif(not all(map(shutil.which, shell_lines.PROGRAMS)), reason="needs bash and coreutils")
def test_real_bash_runs_nothing_that_was_not_listed(commands, tmp_path):
    chance, bash, decided, ran = random.Random(1), shell_lines.Bash(tmp_path), 0, 0
    for number in range(150):
        line = shell_lines.line(chance, depth=1)
        line = line if number % 4 else shell_lines.with_a_slip(chance, line)
        if (found := commands(line)) is not None:
            runs, files = bash.run(line)
            assert shell_lines.unforeseen(found, runs, files) == [], line
            decided, ran = decided + 1, ran + len(runs)
    assert decided > 75
    assert ran > 100
