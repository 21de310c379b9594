"""Formulas: what is refused, and values and derivatives against NumPy on random expressions."""

from random import Random

import numpy as np
import pytest

from emcore import InputError
from emcore.data.terms import Variable
from emcore.formula.expression import evaluated
from emcore.formula.parser import DEEPEST, LONGEST, parse

X = np.random.default_rng(0).uniform(-2, 3, 70)
POINT = np.array([0.83, 1.37])

UNARY = {name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "tanh")} | {
    "abs": lambda v: v * np.sign(v.real),
    "-": np.negative,
}
BINARY = {
    "({}) + ({})": np.add,
    "({}) - ({})": np.subtract,
    "({})*({})": np.multiply,
    "({})/({})": np.divide,
    "({})**({})": lambda v, w: np.where(np.isnan(v + w), np.nan, v**w),
    "min({}, {})": lambda v, w: np.where((v.real <= w.real) | np.isnan(v), v, w),
    "max({}, {})": lambda v, w: np.where((v.real >= w.real) | np.isnan(v), v, w),
}
LEAVES = [(name, lambda values, name=name: values[name]) for name in "abx"] + [
    (str(number), lambda values, number=number: 0 * values["x"] + number) for number in (1, 2, 3, 0.5, -2)
]


def any_expression(pick, depth):
    """A text and its function, which also takes complex numbers."""
    operands = pick([0, 1, 2, 2]) if depth else 0
    if not operands:
        return pick(LEAVES)
    texts, functions = zip(*(any_expression(pick, depth - 1) for _ in range(operands)), strict=True)
    form = pick(list(UNARY if operands == 1 else BINARY))
    text = f"{form}({texts[0]})" if operands == 1 else form.format(*texts)
    return text, lambda values: (UNARY | BINARY)[form](*(own(values) for own in functions))


def computed(text, x=X, point=POINT):
    """The value and its two derivatives."""
    formula = parse(f"({text}) + 0*(a + b + x)", ["a", "b"])
    outputs = [formula.mean, *formula.graph.gradient(formula.mean, formula.parameters)]
    return evaluated(
        formula.graph.program(formula.inputs, formula.parameters, outputs), x[None], point[None]
    )[0]


def compared(text, function):
    """Asserts that the two agree in the rows where the function is tame. Returns whether there are any."""

    def at(a, b):
        return function({"a": a + 0 * X, "b": b + 0 * X, "x": X + 0 * a * b})

    with np.errstate(all="ignore"):
        value, found = at(*POINT), computed(text)
        slopes = np.array([at(*(POINT + 1e-30j * line)).imag * 1e30 for line in np.eye(2)])
        coarse = np.array([(at(*(POINT + 1e-6 * line)) - value) * 1e6 for line in np.eye(2)])
        smooth = np.isclose(slopes, coarse, rtol=1e-3, atol=1e-5) & (np.abs(slopes) < 1e4)
    tame = (np.abs(value) < 1e6) & smooth.all(axis=0)
    found[1:][np.isnan(found[1:])] = 0  # as a fit counts the ∞ - ∞ in the slope of sqrt(a - a)
    np.testing.assert_allclose(found[0, tame], value[tame], rtol=1e-9, atol=1e-10, err_msg=text)
    np.testing.assert_allclose(found[1:, tame], slopes[:, tame], rtol=1e-7, atol=1e-8, err_msg=text)
    return tame.any()


def test_values_and_derivatives_equal_numpy():
    pick = Random(0).choice
    assert sum(compared(*any_expression(pick, 3)) for _ in range(400)) > 300


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sqrt"])
def test_functions_keep_their_digits_over_the_whole_range(name):
    positive = np.geomspace(1e-305, 1e305, 4000)
    x = np.concatenate([positive, -positive, np.linspace(-700, 720, 3000), np.linspace(-0.1, 0.1, 641)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(computed(f"{name}(x)", x)[0], UNARY[name](x), rtol=2e-14, atol=1e-300)


@pytest.mark.parametrize("text", ["max(0, log(x))", "min(sqrt(x), 1)", "tanh(log(x))", "exp(x**0.5)"])
def test_nothing_hides_a_value_outside_the_domain(text):
    assert np.array_equal(np.isnan(computed(text)[0]), X < 0)


@pytest.mark.parametrize("text", ["a*x**b", "sqrt(a*x) + b*x", "1/(1 + exp(a*b/(x + 1e-9)))"])
def test_a_flat_point_has_slope_zero(text):
    assert computed(text, np.zeros(1)).tolist() == [[0], [0], [0]]


def test_columns_lags_and_awkward_names():
    formula = parse(' a*y[-2] + col("flow # rate")[-1]\n + µ[0] + col("a") + max(y[-2], µ, 1e3)', ["a"])
    assert formula.variables == [Variable("y", 2), Variable("flow # rate", 1), Variable("µ"), Variable("a")]


def test_pythons_keywords_are_names_like_any_other():
    formula = parse("""(yield - lambda*in[-1]) * col("is it in") + col('if\\' or') + class_in""", ["lambda"])
    assert [own.name for own in formula.variables] == ["yield", "in[-1]", "is it in", "if' or", "class_in"]
    program = formula.graph.program(formula.inputs, formula.parameters, [formula.mean])
    assert evaluated(program, np.array([[7.0], [2], [3], [10], [100]]), np.array([[0.5]])).item() == 128


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "cannot be read"),
        ("y = a*x", "right-hand side"),
        ("a*x^2", "**"),
        ("a*ln(x)", "no function"),
        ("a*np.exp(x)", "may have"),
        ("a*x.real", "may have"),
        ("a if x else 1", "cannot be read"),
        ("a*not(x)", "no function 'not'"),
        ("a*(x > 0)", "may have"),
        ("a*(lambda: 1)()", "cannot be read"),
        ("a*'x'", "may have"),
        ("a*True", "may have"),
        ("a*2j", "may have"),
        ("a*x % 2", "may have"),
        ("a*exp(*x)", "may have"),
        ("a*exp(x=1)", "may have"),
        ("a*exp(x, 1)", "one argument"),
        ("a*max(x)", "two arguments"),
        ("a*1e999", "too large"),
        ("a*x[1]", "A lag"),
        ("a*x[-1.0]", "A lag"),
        ("a*x[-100001]", "A lag"),
        ("a[-1]", "Only a column"),
        ("a*x[-1][-1]", "Only a column"),
        ("a*col(x)", "in quotes"),
        ("a*x # note\n + 1", "comment"),
        ("a*x\0", "cannot be read"),
        ("a*\ud800", "cannot be read"),
        pytest.param("a" + "+x" * DEEPEST, "nested", id="long sum"),
        pytest.param("-" * (LONGEST - 1) + "a", "nested", id="many signs"),
        pytest.param("(" * 1000 + "a" + ")" * 1000, "nested", id="many brackets"),
        pytest.param("a" + " " * LONGEST, "characters", id="long text"),
    ],
)
def test_a_refusal_names_its_cause(text, words):
    with pytest.raises(InputError) as caught:
        parse(text, ["a"])
    assert caught.value.pointer == "/model/formula" and words in str(caught.value)


@pytest.mark.parametrize("name", ["b", "None", "exp", "two words"])
def test_a_parameter_must_be_a_name_that_the_formula_uses(name):
    with pytest.raises(InputError, match=name) as caught:
        parse("a*x", ["a", name])
    assert caught.value.pointer == "/model/parameters"


def test_any_text_is_read_or_refused():
    rng, pieces = Random(0), [*"ax1-+*/()[],.'\" #", "**", "exp", "col", "max", "[-1]", "class", "yield"]
    for _ in range(1000):
        try:
            assert parse("a*" + "".join(rng.choices(pieces, k=rng.randrange(10))), ["a"]).graph.nodes
        except InputError as error:
            assert error.pointer == "/model/formula"
