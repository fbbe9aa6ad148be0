import pytest

from toolcrib import toolkits


@pytest.mark.parametrize(
    ("name", "a", "b", "text"),
    [
        ("add", 3, 5, "8"),
        ("add", 0.1, 0.2, "0.3"),
        ("add", "0.10", "0.20", "0.3"),
        ("add", 1e30, 0.5, "1000000000000000000000000000000.5"),
        ("subtract", 1, 0.9, "0.1"),
        ("subtract", "1.00000000000000000000000000000001", 1, "1e-32"),
        ("multiply", 19.99, 3, "59.97"),
        ("multiply", -0.0, 5, "0"),
        ("multiply", 10**20 + 1, 10**20 - 1, "9" * 40),
        ("divide", 1, 8, "0.125"),
        ("divide", 0.3, 0.1, "3"),
        ("divide", 2, 3, "0.6666666666666666666666666667"),
        ("divide", "9" * 40, 3, "3" * 40),
        ("divide", 1, 2**50, "0." + str(5**50).zfill(50)),
    ],
)
def test_arithmetic_is_decimal_exact(use, name, a, b, text):
    assert use(toolkits.calculator())(name, a=a, b=b).text == text


@pytest.mark.parametrize("zero", [0, -0.0, "0.00"])
def test_division_by_zero_is_a_clear_error(use, zero):
    result = use(toolkits.calculator())("divide", a=1, b=zero)
    assert result.status == "error"
    assert "divide by zero" in result.text


@pytest.mark.parametrize("value", ["3 + 5", "NaN", "1e999999999", True, None])
def test_only_numbers_are_taken(use, value):
    assert use(toolkits.calculator())("add", a=value, b=1).status == "invalid"
