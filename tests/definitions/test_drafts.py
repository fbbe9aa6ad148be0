import pytest

from toolcrib import DefinitionError

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
CODE = {"$ref": "#/definitions/Code"}


def with_code(dialect, code):
    return {"$schema": dialect, "properties": {"code": code}, "definitions": {"Code": {"type": "string"}}}


@pytest.mark.parametrize("dialect", [DRAFT_7, "https://json-schema.org/draft-04/schema"])
@pytest.mark.parametrize("beside", [{"maxLength": 2}, {"type": "integer"}, {"const": None}])
def test_a_constraint_that_an_old_draft_ignores_is_refused(define, dialect, beside):
    with pytest.raises(DefinitionError, match=rf"properties\.code.*{next(iter(beside))} beside \$ref.*allOf"):
        define(with_code(dialect, CODE | beside))


@pytest.mark.parametrize(
    "schema",
    [
        with_code(DRAFT_7, {"allOf": [CODE], "maxLength": 2}),
        with_code("https://json-schema.org/draft/2019-09/schema", CODE | {"maxLength": 2}),
        with_code(None, CODE | {"maxLength": 2}),
    ],
)
def test_a_constraint_beside_a_reference_is_enforced_in_an_all_of_or_a_later_draft(define, accepts, schema):
    define(schema)
    assert accepts({"code": "ab"})
    assert not accepts({"code": "abc"})


def test_what_changes_no_verdict_may_stand_beside_a_reference(define, accepts):
    notes = {"description": "A code.", "default": "a", "type": "string", "required": True, "$id": "code"}
    assert define(with_code(DRAFT_7, CODE | notes)).parameters["required"] == ["code"]
    assert accepts({"code": "abc"})


def test_an_old_draft_may_have_a_reference_as_its_root(define, accepts):
    definitions = {"Order": {"properties": {"id": {"type": "integer"}}}}
    define({"$schema": DRAFT_7, "type": "object", "$ref": "#/definitions/Order", "definitions": definitions})
    assert accepts({"id": 1})
    assert not accepts({"id": []})


def test_an_id_that_would_redirect_the_reference_beside_it_is_refused(define):
    schema = {
        "$schema": DRAFT_7,
        "$id": "https://shop.example/v1/order",
        "properties": {"code": {"$id": "/v2/order", "$ref": "code"}},
        "definitions": {"old": {"$id": "code", "type": "integer"}, "new": {"$id": "/v2/code"}},
    }
    with pytest.raises(DefinitionError, match=r"properties\.code.*Remove the \$id"):
        define(schema)


DYNAMIC = pytest.mark.parametrize(
    ("anchor", "reference"),
    [
        ({"$dynamicAnchor": "part"}, {"$dynamicRef": "#part"}),
        ({"$recursiveAnchor": True}, {"$recursiveRef": "#"}),
    ],
)


def part(reference):
    return {"type": "object", "properties": {"count": {"type": "integer"}, "inner": reference}}


@DYNAMIC
def test_a_dynamic_reference_with_one_target_is_enforced(define, accepts, anchor, reference):
    define({"properties": {"inner": {"$id": "part"} | anchor | part(reference)}})
    assert accepts({"inner": {"inner": {"count": 1}}})
    assert not accepts({"inner": {"inner": {"count": []}}})


@DYNAMIC
def test_a_dynamic_reference_to_the_root_is_enforced_despite_other_anchors(
    define, accepts, anchor, reference
):
    define(anchor | part(reference) | {"$defs": {"Other": {"$id": "other"} | anchor}})
    assert accepts({"inner": {"count": 1}})
    assert not accepts({"inner": {"count": []}})


@DYNAMIC
def test_a_dynamic_reference_whose_target_another_anchor_can_replace_is_refused(define, anchor, reference):
    base = {"$id": "part"} | anchor | part(reference)
    with pytest.raises(DefinitionError, match=r"Part\.properties\.inner.*several schemas.*Write a \$ref"):
        define(anchor | {"$ref": "part", "required": ["count"], "$defs": {"Part": base}})
