import json
from hashlib import sha256
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("release", ["0.1", "0.2", "0.3"])
def test_released_migrations_are_unchanged(release):
    """PostgreSQL stores were made by these same files."""
    noted = json.loads(Path(__file__).with_name(f"store-{release}.json").read_text(encoding="utf-8"))
    for name, digest in noted["migrations"].items():
        text = (ROOT / "src/toolcrib/store/migrations" / name).read_text(encoding="utf-8")
        assert sha256(text.encode()).hexdigest() == digest, f"{name} is released: add a new migration instead"
