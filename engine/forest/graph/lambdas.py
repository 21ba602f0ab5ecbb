"""This module parses an alternative's lambda and checks it against the allow-list."""

import ast
import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from evogrove.engine.forest.graph import vocabulary
from evogrove.engine.forest.learners.registry import HELPERS

MAX_CHARACTERS = 20_000
MAX_NESTING = 150

_SYNTAX = (
    *(ast.Lambda, ast.arguments, ast.arg, ast.Name, ast.Attribute, ast.Constant, ast.Call),
    *(ast.keyword, ast.Starred, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.IfExp),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.NamedExpr, ast.ListComp),
    *(ast.GeneratorExp, ast.comprehension, ast.JoinedStr, ast.FormattedValue),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context),
)
_LEARNING = {name for name, helper in HELPERS.items() if helper.learner}
_PREDICTING = {name for name, helper in HELPERS.items() if helper.predicts}
_WRITES = "writes to its arguments; use the form that returns a new tensor"


class LambdaError(Exception):
    """An alternative cannot be used. The message says why, and reads on from its id."""


@dataclass(frozen=True)
class Lambda:
    """This is a lambda that has passed the checks, with the names that it reads."""

    source: str  # It is normalised, so that equal lambdas have equal text.
    parameters: tuple[str, ...]
    inputs: frozenset[str]  # These are the inputs that it reads by a literal name.
    globals: frozenset[str]
    fits: bool  # This is true if it calls a `fit` helper that learns from rows.
    predicts: bool  # Its value is what a `fit` helper predicts of the target.


def nearest(name: str, known: Iterable[str]) -> str:
    """Return a " (did you mean ...?)" hint with the closest names in `known`, if any is close."""
    close = difflib.get_close_matches(name, sorted(known), n=3, cutoff=0.6)
    return f" (did you mean {' or '.join(map(repr, close))}?)" if close else ""


@lru_cache(maxsize=16384)
def parse_lambda(text: str) -> Lambda:
    """Parse and check an alternative's source, or raise a LambdaError."""
    tree = _parse(text)
    if not isinstance(tree, ast.Lambda):
        raise LambdaError("is not a lambda; write it like \"lambda input: input['x'].abs()\"")
    given = tree.args
    if given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs or given.defaults:
        raise LambdaError("may have only plain parameters, each naming what it reads")
    _check(tree, vocabulary.ATTRIBUTES)
    nodes = list(ast.walk(tree))
    return Lambda(
        source=ast.unparse(tree),
        parameters=tuple(argument.arg for argument in given.args),
        inputs=frozenset(filter(None, (_key_of(node, "input") for node in nodes))),
        globals=frozenset(filter(None, (_key_of(node, "globals") for node in nodes))),
        predicts=isinstance(tree.body, ast.Call) and _helper_of(tree.body.func) in _PREDICTING,
        fits=any(_helper_of(node) in _LEARNING for node in nodes),
    )


def parse_start(text: str) -> str:
    """Check a global's starting value and return its normalised text, or raise a LambdaError."""
    tree = _parse(text)
    if any(_helper_of(node) in _LEARNING for node in ast.walk(tree)):
        raise LambdaError("cannot learn from rows; give a tensor such as torch.ones(1)")
    _check(tree, vocabulary.ATTRIBUTES | vocabulary.RANDOM_STARTS)
    return ast.unparse(tree)


def rename_parameter(source: str, old: str, new: str) -> str | None:
    """Rewrite `source` to read node `new` instead of `old`. Return None if a local name clashes."""
    tree = _parse(source)
    assert isinstance(tree, ast.Lambda)
    if {old, new} & _bound_names(tree.body):
        return None
    for node in ast.walk(tree.body):
        if isinstance(node, ast.Name) and node.id == old:
            node.id = new
    names = dict.fromkeys(new if given.arg == old else given.arg for given in tree.args.args)
    tree.args.args = [ast.arg(name) for name in names]
    return ast.unparse(tree)


class _ShortenFunctional(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "functional" and ast.unparse(node.value) == "torch.nn":
            return ast.copy_location(ast.Name("F", ast.Load()), node)
        return self.generic_visit(node)


def _parse(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise LambdaError(f"is over {MAX_CHARACTERS:,} characters; split it into nodes")
    too_deep = LambdaError(f"nests more than {MAX_NESTING} deep; split it into nodes")
    try:
        # The parentheses let a lambda run over several lines.
        tree = ast.parse(f"({text.strip()}\n)", mode="eval")
        level: list[ast.AST] = [tree]
        for _ in range(MAX_NESTING):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise too_deep
        compile(tree, "<lambda>", "eval")
        ast.unparse(tree)  # It refuses an integer of thousands of digits.
    except (SyntaxError, ValueError) as error:
        raise LambdaError(f"is not valid Python: {getattr(error, 'msg', error)}") from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    return _ShortenFunctional().visit(tree.body)


def _bound_names(tree: ast.AST) -> set[str]:
    return {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }


def _key_of(node: ast.AST, mapping: str) -> str | None:
    match node:
        case ast.Subscript(ast.Name(name), ast.Constant(str(key))) if name == mapping:
            return key
    return None


def _helper_of(node: ast.AST) -> str | None:
    match node:
        case ast.Attribute(ast.Name("fit"), helper):
            return helper
    return None


def _check(tree: ast.expr, attributes: frozenset[str]) -> None:
    bound = _bound_names(tree)
    local = _bound_names(tree.body if isinstance(tree, ast.Lambda) else tree)
    if taken := (bound & vocabulary.MODULES) | (local & {"input", "globals"}):
        raise LambdaError(f"binds {min(taken)!r}, which is a reserved name")
    known = bound | vocabulary.MODULES | vocabulary.BUILTINS
    for node in ast.walk(tree):
        _check_syntax(node)
        if isinstance(node, ast.Name):
            _check_name(node.id, known)
        elif isinstance(node, ast.Attribute):
            _check_attribute(node, attributes)
        for child in ast.iter_child_nodes(node):
            # The text alone must show which globals and helpers an alternative uses.
            match child:
                case ast.Name("globals") if _key_of(node, "globals") is None:
                    raise LambdaError("must read a global by a literal name: globals['rate']")
                case ast.Name("fit") if _helper_of(node) is None:
                    raise LambdaError("must use fit through a helper, as in fit.standardise(x)")


def _check_syntax(node: ast.AST) -> None:
    match node:
        case ast.keyword("out"):
            raise LambdaError(f"uses out=, which {_WRITES}")
        case ast.keyword(None):
            raise LambdaError("uses ** to pass arguments; name each one")
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            raise LambdaError(_WRITES)
    if not isinstance(node, _SYNTAX):
        raise LambdaError(f"uses syntax that is not allowed ({type(node).__name__})")


def _check_name(name: str, known: set[str] | frozenset[str]) -> None:
    if name.startswith("__"):
        raise LambdaError(f"uses {name!r}, which is not allowed")
    if name not in known:
        raise LambdaError(
            f"uses the unknown name {name!r}{nearest(name, known)}; in scope are torch, F, math, "
            "fit, and the lambda's own parameters (input, globals, other nodes)"
        )


def _check_attribute(node: ast.Attribute, attributes: frozenset[str]) -> None:
    name = node.attr
    if _helper_of(node):
        if name not in HELPERS:
            raise LambdaError(f"uses fit.{name}; the helpers are {', '.join(sorted(HELPERS))}")
    elif name in attributes:
        return
    elif name in vocabulary.RANDOM:
        raise LambdaError(
            f"uses .{name}, which is random from call to call; for fixed random numbers use "
            "fit.normal(rows, columns, seed=0)"
        )
    elif name.endswith("_") and name[:-1] in attributes:
        raise LambdaError(f"uses .{name}, which {_WRITES}")
    else:
        raise LambdaError(f"uses .{name}, which is not allowed{nearest(name, attributes)}")
