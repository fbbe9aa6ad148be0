"""Opens a store again and again, and is killed at a later statement each time, until one gets through.

`python -m tests.release.killed_upgrades STORE` prints a line for each try that died after it began to write.
"""

import os
import re
import signal
import sqlite3
import sys

from toolcrib import ToolRegistry

WRITES = re.compile(r"\s*(ALTER|CREATE|DELETE|DROP|INSERT|UPDATE)\b")


def open_until(store, last):
    statements = []

    def before(statement):
        if len(statements) == last:
            if any(map(WRITES.match, statements)):
                print(f"killed after {last} statements", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        statements.append(str(statement))

    def traced_connect(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(before)
        return connection

    def traced_execute(cursor, statement, *arguments, **options):
        before(statement)
        return execute(cursor, statement, *arguments, **options)

    if "://" in store:
        execute, psycopg.Cursor.execute = psycopg.Cursor.execute, traced_execute
    else:
        connect, sqlite3.connect = sqlite3.connect, traced_connect
    ToolRegistry(store)
    os._exit(0)  # It is not closed either.


if __name__ == "__main__":
    if "://" in sys.argv[1]:
        import psycopg
    ToolRegistry().close()  # Imports what each try would.
    last, code = 0, -signal.SIGKILL
    while code == -signal.SIGKILL:
        last += 1 + last // 4
        if (child := os.fork()) == 0:
            open_until(sys.argv[1], last)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(code)
