"""Part of migration 19. In a run that release 0.1 paused, only a result's wording says that it was cut."""

import json

from toolcrib.store.db.database import Session
from toolcrib.store.db.encryption import is_encrypted


def migrate(session: Session) -> None:
    cipher = session.database.cipher
    for id, stored in session.query("SELECT id, state FROM toolcrib_runs WHERE ended = 0"):
        # One that cannot be read here still resumes. Its model is just not offered the rest of a cut result.
        if is_encrypted(text := cipher.reveal(stored)) or (state := json.loads(text))["version"] != 1:
            continue
        for call in state["calls"]:
            if f'get_call_result with {{"id": "{call["result"]["id"]}"' in call["result"]["text"][-200:]:
                call["reason"] = {"code": "truncated", "values": {"truncated": True}}
        session.execute("UPDATE toolcrib_runs SET state = ? WHERE id = ?", cipher.hide(json.dumps(state)), id)
