"""Python in Monty: an interpreter for a subset of the language, with no way out to the host."""

from contextlib import ExitStack

import pydantic_monty as monty

from toolcrib.toolkits.sandbox.runs import WORKSPACE, Confines, Output, RunError, out_of_time
from toolcrib.toolkits.sandbox.workspace import Workspace

# Monty stops code on time, except inside one slow operation. Then its process is killed, this much later.
_KILL_AFTER_SECONDS = 2


def run_python(code: str, confines: Confines, output: Output) -> None:
    """Each run has a process of its own, so none sees another's state and there is no pool to close."""

    def printed(stream: str, text: str) -> None:
        output.add(text)
        output.check()

    seconds = confines.timeout_seconds
    limits = monty.ResourceLimits(
        max_feed_duration_secs=seconds, max_total_sleep_secs=seconds, max_memory=confines.memory_mb << 20
    )
    try:
        with ExitStack() as stack:
            pool = stack.enter_context(
                monty.Monty(max_processes=1, request_timeout=seconds + _KILL_AFTER_SECONDS)
            )
            session = stack.enter_context(
                pool.checkout(limits=limits, os_policy={"sleep_system_max": seconds + 1})
            )
            files = Workspace(confines.root, confines.memory_mb << 20) if confines.root else None
            session.feed_run(code, print_callback=printed, os=files, cwd=WORKSPACE if files else None)
    except monty.MontyCrashedError as error:
        raise (
            out_of_time(confines) if error.timed_out else RunError(f"The sandbox crashed: {error}")
        ) from error
    except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
        output.check()
        output.add(error.display())
        raise RunError("The code failed.") from error
