"""The tools of the `code` toolkit."""

from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from toolcrib.base.calls import Context
from toolcrib.base.errors import ToolError, needs_extra
from toolcrib.base.validation import Must
from toolcrib.toolkits.factory import GRACE_SECONDS, Location, Names, Seconds, Toolkit, factory
from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.sandbox import bubblewrap
from toolcrib.toolkits.sandbox.review import review_bash, review_python
from toolcrib.toolkits.sandbox.runs import WORKSPACE, Confines, Output, RunError, echoing
from toolcrib.tools.definitions.marking import tool

Source = Annotated[str, Field(min_length=1, max_length=100_000)]
_DIALECTS = {
    "monty": "It is a subset of Python, without yield, del, custom exceptions, numpy or pandas.",
    "bubblewrap": "It is full Python, and cannot install packages.",
}


@factory
def code(
    *,
    sandbox: Annotated[Literal["monty", "bubblewrap"], Must("'monty' or 'bubblewrap'", quote=True)] = "monty",
    root: Location | None = None,
    exclude: Names = (),
    packages: Location | None = None,
    timeout_seconds: Seconds = 10,
    memory_mb: Annotated[int, Must("a whole number, 32 or more", ge=32, quote=True)] = 512,
) -> Toolkit:
    """`run_python` and `run_bash`, in a sandbox with no network, host files or host environment.

    Both need approval, and the approver sees a static review. With no sandbox they refuse.

    Args:
        sandbox: Where Python runs. Bash always runs in bubblewrap.
        root: A folder that the code may read, as its working folder.
        exclude: Patterns for names in it that stay out of reach, as for `files`.
        packages: A folder made by `pip install --target`, which Python in bubblewrap may import from.
        timeout_seconds: The limit on a run's time, and so on its CPU time.
        memory_mb: The limit on a run's memory.

    Raises:
        ToolcribError: `root` or `packages` is not a folder.
    """
    if sandbox == "monty":
        with needs_extra("toolkits"):  # Now, and not once a person has approved a call.
            from toolcrib.toolkits.sandbox import monty

    confines = Confines(
        timeout_seconds,
        memory_mb,
        None if root is None else Root(root, exclude),
        None if packages is None else Root(packages, exclude, "packages"),
    )
    files = f"read-only files in {WORKSPACE}" if root else "no host files"
    terms = f"Each run starts afresh, with no network, {files} and at most {timeout_seconds:g} s."
    backstop = 2 * timeout_seconds + GRACE_SECONDS  # Monty counts sleep apart from work.

    @tool(
        description="Run Python code in a sandbox (运行代码), and return what it prints and the value of "
        f"its last expression. {_DIALECTS[sandbox]} {terms}",
        risk="medium" if sandbox == "monty" else "high",  # Native code can reach the kernel.
        timeout_seconds=backstop,
        examples=[{"code": "print(sum(n * n for n in range(10)))"}],
        approval_note=lambda arguments: review_python(arguments["code"]),
    )
    def run_python(
        code: Annotated[Source, Field(description="The whole Python program, without Markdown fences.")],
        context: Context,
    ) -> str:
        if sandbox == "monty":
            return _outcome(lambda output: monty.run_python(echoing(code), confines, output))
        return _outcome(lambda output: bubblewrap.run_python(echoing(code), confines, output, context))

    @tool(
        description=f"Run a bash shell command in a sandbox (执行命令), and return its output. {terms} "
        "It can write only in /tmp.",
        risk="high",
        timeout_seconds=backstop,
        examples=[{"command": "seq 10 | sort -rn | head -3"}],
        approval_note=lambda arguments: review_bash(arguments["command"]),
    )
    def run_bash(
        command: Annotated[Source, Field(description="The command line or script. It gets no input.")],
        context: Context,
    ) -> str:
        return _outcome(lambda output: bubblewrap.run_bash(command, confines, output, context))

    return [run_python, run_bash]


def _outcome(run: Callable[[Output], None]) -> str:
    output = Output()
    try:
        run(output)
    except RunError as error:
        raise ToolError(f"{output}\n[{error}]".lstrip("\n")) from error
    return str(output) or "[Finished, with no output.]"
