"""A store that a release wrote, opened with today's reading of the same OpenAPI document."""

import json

from tests.sources.test_openapi_dialect import JSON, TAGGED, ref, shape
from tests.sources.test_openapi_requests import TEXT, operation, with_body
from tests.sources.upstreams import Api, write_config
from toolcrib import Principal, ToolRegistry

ANN = Principal("ann", ["approver"])
ASK = """
import sys, toolcrib
with toolcrib.ToolRegistry.from_config(sys.argv[1]) as registry:
    print(registry.execute(sys.argv[2], sys.argv[3]).id)
"""


def publish(folder, *, summary="Edited later."):
    bodies = {
        "parent": ref("Pet"),
        "choice": {"oneOf": [ref("Cat"), ref("Dog")], **TAGGED},
        "stamped": shape("id", id=ref("Id"), name=TEXT),
        "sibling": shape(a=ref("Pet") | {"type": "string"}),
        "free": shape(),
        "same": shape(a=TEXT),
    }
    paths = {
        f"/{name}": {"post": with_body(JSON, body)["post"] | {"operationId": name}}
        for name, body in bodies.items()
    }
    optional = {"content": {JSON: {"schema": shape("a", a=TEXT, b=TEXT)}}}
    upload = {
        "content": {"multipart/form-data": {"schema": shape(f=TEXT | {"contentMediaType": "image/png"})}}
    }
    paths["/optional"] = {"post": operation(name="optional", requestBody=optional)}
    paths["/upload"] = {"post": operation(name="upload", requestBody=upload)}
    paths["/edited"] = {"post": operation(name="edited", requestBody=optional, summary=summary)}
    schemas = {
        "Pet": shape("kind", kind=TEXT) | TAGGED,
        "Cat": {"allOf": [ref("Pet"), shape(skill=TEXT)]},
        "Dog": {"allOf": [ref("Pet"), shape(trick=TEXT)]},
        "Id": TEXT | {"readOnly": True, "description": "x" * 300},
    }
    document = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": schemas}}
    (folder / "api.json").write_text(json.dumps(document))


def test_the_tools_of_0_2_keep_their_versions_and_approvals_but_a_change_is_held(
    release_0_2, store, tmp_path
):
    with Api() as api:
        config = configure(tmp_path, store, api)
        publish(tmp_path, summary="As first published.")
        waiting = release_0_2.run(ASK, config, "api__parent", '{"kind": "Cat"}').strip()
        publish(tmp_path)
        with ToolRegistry.from_config(config) as registry:
            assert [tool.version for tool in registry.tools()] == ["1"] * 8
            assert registry.execute("api__edited", {}).status == "unavailable"
            registry.approvals.approve(waiting, by=ANN)
            assert registry.resume(waiting).status == "ok"
        assert [json.loads(seen.body) for seen in api.seen] == [{"kind": "Cat"}]


def test_a_tool_of_0_1_is_held_only_if_it_is_now_read_differently(release, store, tmp_path):
    with Api() as api:
        config = configure(tmp_path, store, api)
        publish(tmp_path)
        waiting = release.run(ASK, config, "api__same", '{"a": "x"}').strip()
        with ToolRegistry.from_config(config) as registry:
            assert registry.execute("api__parent", {"kind": "Cat"}).status == "unavailable"
            registry.approvals.approve(waiting, by=ANN)
            assert registry.resume(waiting).status == "ok"
        assert [json.loads(seen.body) for seen in api.seen] == [{"a": "x"}]


def configure(folder, store, api):
    return write_config(
        folder, {"api": {"openapi": "api.json", "base_url": api.url, "risk": "high"}}, store=store
    )
