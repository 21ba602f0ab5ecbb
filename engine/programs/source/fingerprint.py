"""Recognises a program that was seen before, however it is commented or laid out."""

import ast
import hashlib
import warnings


def fingerprint(code: str) -> str:
    """Return a digest that ignores comments, docstrings and layout, if `code` parses as Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code.removeprefix("\ufeff"))
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [statement for statement in body if not _is_bare_string(statement)]
        canonical = "tree " + ast.dump(tree)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        canonical = "text " + code
    return digest(canonical)


def digest(canonical: str) -> str:
    return hashlib.sha256(canonical.encode(errors="surrogatepass")).hexdigest()


def _is_bare_string(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant(str())):
            return True
    return False
