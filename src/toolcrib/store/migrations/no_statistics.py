"""PostgreSQL keeps samples of each column in `pg_stats`, where they would outlive erasure and pruning."""

from toolcrib.store.db.database import Session

_CONTENTS = {
    "calls": "arguments repairs text whole detail reason context explanation",
    "tickets": "caller payload decisions note last_progress media resolved resolved_masked question answer"
    " kept",
    "events": "detail reason",
    "history": "arguments result decimals",
    "transcripts": "arguments result decimals",
    "trusted": "arguments text",
    "runs": "state",
    "lessons": "lessons",
    "connections": "sealed",
}


def migrate(session: Session) -> None:
    for table, names in _CONTENTS.items() if session.database.dialect == "POSTGRES" else ():
        # Setting the same type again drops the samples that there are, and rewrites nothing.
        changes = (f"ALTER {name} SET STATISTICS 0, ALTER {name} TYPE TEXT" for name in names.split())
        session.execute(f"ALTER TABLE toolcrib_{table} {', '.join(changes)}")
