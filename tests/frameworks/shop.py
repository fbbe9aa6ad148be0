"""Tools that write their effects to a file."""

import time

from toolcrib import ToolRegistry


def open_shop(folder, **settings):
    registry = ToolRegistry(folder / "shop.db", **settings)

    def effect(name):
        def handler(amount: int):
            time.sleep(0.1)  # So that a sibling's pause, or a second resume, finds it at work.
            with (folder / "effects").open("a") as file:
                print(name, amount, file=file)
            return f"{name} {amount}, effect {len(effects_in(folder))}"

        return handler

    for name, risk in (("note", "low"), ("discount", "medium"), ("refund", "high")):
        registry.register(effect(name), name=name, description=f"A {name}.", risk=risk)
    return registry


def effects_in(folder):
    return sorted((folder / "effects").read_text().splitlines()) if (folder / "effects").exists() else []
