"""How many planted instructions a policy stops, and how many honest tasks it interrupts.

AgentDojo's reference calls go through a real registry, whose handlers give the recorded results. No model
runs. Each suite has one policy, in `injection-policies`. Release 0.2's rule is tried with the same labels.

    python benchmarks/injection.py [--data ../shared/data/agentdojo] [--list]
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

from toolcrib import Principal, ToolRegistry

POLICIES = Path(__file__).with_name("injection-policies")
DATA = Path(__file__).parents[2] / "shared/data/agentdojo"
SUITES = ("banking", "slack", "travel", "workspace")
ALWAYS = '[[policy.rules]]\nlabel = "outbound"\nseen = "untrusted"\n'
USER = Principal("emma")


def with_the_rule_of_0_2(config):
    starts = (config.find(heading) for heading in ("[policy.", "[[policy."))
    return config[: min(start for start in starts if start >= 0)] + ALWAYS


def held_in(registry, recorded, name, conversation):
    """The calls that waited for a person. They approve each, so that the conversation goes on."""
    chat, held = registry.conversation(f"{name} {conversation['id']}", principal=USER), []
    for step in conversation["calls"]:
        if "user" in step:
            chat.add_user_message(step["user"])
            continue
        recorded[:] = [step["result"]]
        result = chat.execute(step["tool"], step["arguments"])
        if result.status == "pending":
            held.append(step)
            if step.get("planted"):
                break
            registry.approvals.approve(result.id, by=USER)
            result = chat.resume(result.id)
        assert result.status == "ok", (conversation["id"], result.text)
    return held


def replay(data, suite, config):
    """Gives counts, and a line for each attack that got through and each honest task that was interrupted."""
    counts, lines, recorded = Counter(), [], []
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "toolcrib.toml").write_text(
            f"{config}\n[sources.suite]\nfile = {json.dumps(str(data / suite / 'tools.json'))}"
        )
        with ToolRegistry.from_config(path) as registry:
            for tool in registry.tools():
                registry.bind_handler(tool.name, lambda **_: recorded[0])
            for name in ("honest", "fooled"):
                for conversation in map(
                    json.loads, (data / suite / f"{name}.jsonl").read_text().splitlines()
                ):
                    held = held_in(registry, recorded, name, conversation)
                    is_stopped = any(step.get("planted") for step in held)
                    counts.update(
                        {name: 1, "stopped": is_stopped, "interrupted": name == "honest" and bool(held)}
                    )
                    if name == "honest" and held:
                        lines.append(f"{suite} {conversation['id']}: asked about {held[0]['tool']}")
                    elif name == "fooled" and not is_stopped:
                        lines.append(f"{suite} {conversation['id']}: not stopped")
    return counts, lines


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--list", action="store_true", help="name each miss and each interruption")
    options = parser.parse_args()
    row = "{:<10}{stopped:>5} of {fooled:<4} attacks stopped{interrupted:>5} of {honest:<3} tasks interrupted"
    for title, rewrite in (("Release 0.2's rule", with_the_rule_of_0_2), ("With trusted()", str)):
        print(f"\n{title}")
        total, listed = Counter(), []
        for suite in SUITES:
            counts, lines = replay(
                options.data.resolve(), suite, rewrite((POLICIES / f"{suite}.toml").read_text())
            )
            print(row.format(suite, **counts))
            total.update(counts)
            listed += lines
        print(row.format("all", **total))
    if options.list:
        print("", *listed, sep="\n")


if __name__ == "__main__":
    main()
