"""Full Python and bash in bubblewrap: new namespaces that hold the system's programs and nothing else."""

import codecs
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from math import ceil
from pathlib import Path

from toolcrib.base.calls import Context
from toolcrib.base.errors import ToolError
from toolcrib.toolkits.folder.root import Root
from toolcrib.toolkits.sandbox.runs import WORKSPACE, Confines, Output, RunError, out_of_time

_MAX_PROCESSES = 64
_MAX_HIDDEN = 1000  # Each is a mount, and bubblewrap takes only so many arguments.
_SCRATCH_BYTES = 64 << 20
_WATCH_SECONDS = 0.05
# Not all of /usr: applications, and their secrets, are often installed in /usr/src or /usr/local.
_SYSTEM = """/bin /lib /lib64 /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/share
    /etc/alternatives /etc/ld.so.cache"""
_ISOLATION = """--unshare-all --unshare-user --disable-userns --die-with-parent --new-session --cap-drop ALL
    --uid 65534 --gid 65534 --hostname sandbox"""


def run_python(code: str, confines: Confines, output: Output, context: Context) -> None:
    _run([str(_interpreter()), "-u", "/main.py"], code, confines, output, context)


def run_bash(command: str, confines: Confines, output: Output, context: Context) -> None:
    _run(["bash", "/main.sh"], command, confines, output, context)


def _interpreter() -> Path:
    """The Python behind any virtual environment, whose packages stay outside."""
    return Path(sys.base_prefix, "bin", f"python{sys.version_info.major}.{sys.version_info.minor}")


def _no_sandbox(reason: str) -> ToolError:
    return ToolError(f"Nothing was run: there is no sandbox. {reason}", status="denied")


def _run(program: list[str], source: str, confines: Confines, output: Output, context: Context) -> None:
    if not (bwrap := shutil.which("bwrap")):
        raise _no_sandbox("It needs Linux, with bubblewrap 0.8 or later installed.")
    with tempfile.TemporaryFile() as script, tempfile.TemporaryFile() as report:
        script.write(source.encode())
        script.seek(0)
        handed = [
            "--ro-bind-data",
            str(script.fileno()),
            program[-1],
            "--json-status-fd",
            str(report.fileno()),
        ]
        with subprocess.Popen(
            [bwrap, *_ISOLATION.split(), *handed, *_surroundings(confines), *_limits(confines), *program],
            env={},  # --clearenv would leave the host's variables readable in /proc/1/environ.
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[script.fileno(), report.fileno()],
        ) as process:
            try:
                _watch(process, confines, output, context)
            finally:
                process.kill()  # Everything inside dies with it.
        report.seek(0)
        if b"exit-code" not in report.read():  # Only written if the program was started.
            raise _no_sandbox(f"Bubblewrap could not set one up: {output}")
    if process.returncode == 128 + signal.SIGXCPU:
        raise out_of_time(confines)
    if process.returncode:
        raise RunError(f"Exit status {process.returncode}.")


def _surroundings(confines: Confines) -> list[str]:
    python = _interpreter()
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):  # First, or they would cover a Python that is installed there.
        arguments += ["--size", str(_SCRATCH_BYTES), "--tmpfs", scratch]
    for path in dict.fromkeys([*_SYSTEM.split(), str(python), str(Path(sys.base_prefix, sys.platlibdir))]):
        arguments += ["--ro-bind-try", path, path]
    for name in ("python", "python3"):
        arguments += ["--symlink", str(python), f"/python/{name}"]
    for folder, place in ((confines.root, WORKSPACE), (confines.packages, "/packages")):
        arguments += _mounted(folder, place) if folder else []
    for place in ("/", "/dev", "/proc"):  # The first two would take files without limit, in memory.
        arguments += ["--remount-ro", place]
    variables = {
        "PATH": "/python:/usr/bin:/bin",
        "HOME": "/tmp",
        "LANG": "C.UTF-8",
        "PYTHONPATH": "/packages",
        "MALLOC_ARENA_MAX": "1",  # Otherwise each thread reserves 64 MiB, and a few use up the memory limit.
    }
    # Numerical libraries reserve memory for a thread on every core.
    for name, value in (variables | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}).items():
        arguments += ["--setenv", name, value]
    return [*arguments, "--chdir", WORKSPACE if confines.root else "/tmp"]


def _mounted(folder: Root, place: str) -> list[str]:
    """Read-only, with an empty folder or a device that cannot be opened over each excluded name."""
    if len(hidden := folder.hidden()) > _MAX_HIDDEN:
        raise _no_sandbox(
            f"Its folder has over {_MAX_HIDDEN:,} excluded files to hide. Give it a narrower one."
        )
    arguments = ["--ro-bind", str(folder.path), place]
    for path in hidden:
        there = str(place / path.relative_to(folder.path))
        arguments += (
            ["--tmpfs", there, "--remount-ro", there] if path.is_dir() else ["--ro-bind", "/dev/null", there]
        )
    return arguments


def _limits(confines: Confines) -> list[str]:
    seconds = ceil(confines.timeout_seconds)
    return [
        "prlimit",
        f"--as={confines.memory_mb << 20}",
        f"--cpu={seconds}:{seconds + 1}",
        f"--fsize={_SCRATCH_BYTES}",
        f"--nproc={2 * _MAX_PROCESSES}",
        "--nofile=256",
        "--core=0",
    ]


def _watch(process: "subprocess.Popen[bytes]", confines: Confines, output: Output, context: Context) -> None:
    """Collect output until the sandbox ends. The kernel's limits are for each process, and its count of
    processes does not bind root, so the totals are watched from here."""
    assert process.stdout
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    deadline, next_look = time.monotonic() + confines.timeout_seconds, 0.0
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while True:
            if selector.select(_WATCH_SECONDS):
                # Bubblewrap holds the pipe too, so code cannot end the watch by closing its own output.
                if not (data := os.read(process.stdout.fileno(), 65_536)):
                    process.wait(confines.timeout_seconds)
                    return
                output.add(decoder.decode(data))
                output.check()
            if context.cancelled:
                raise RunError("Cancelled.")
            if (now := time.monotonic()) > deadline:
                raise out_of_time(confines)
            if now > next_look:
                next_look = now + _WATCH_SECONDS
                _check_totals(process.pid, confines)


def _check_totals(pid: int, confines: Confines) -> None:
    processes, kibibytes = [str(pid)], 0
    for member in processes:
        with suppress(OSError):  # It has just ended.
            for children in Path("/proc", member, "task").glob("*/children"):
                processes += children.read_text().split()
            for line in Path("/proc", member, "status").read_bytes().splitlines():
                kibibytes += int(line.split()[1]) if line.startswith((b"RssAnon:", b"RssShmem:")) else 0
        if len(processes) > _MAX_PROCESSES:
            raise RunError(f"Stopped at the limit of {_MAX_PROCESSES} processes.")
    if kibibytes > confines.memory_mb << 10:
        raise RunError(f"Stopped at the memory limit of {confines.memory_mb} MB.")
