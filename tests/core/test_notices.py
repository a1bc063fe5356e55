import ast
import re
from functools import cache
from pathlib import Path

import medtasks
from medtasks.core.notices import KINDS


@cache
def modules():
    texts = (path.read_text() for path in Path(medtasks.__file__).parent.rglob("*.py") if path.stem != "notices")
    return [ast.parse(text) for text in texts if re.search("Notice|notify|context", text)]


def raised(module):
    """The kinds that a module gives to a call, as a literal or a constant, or yields with a message."""
    constants = {ast.unparse(node.targets[0]): node.value for node in module.body if isinstance(node, ast.Assign)}
    for node in ast.walk(module):
        given = []
        if isinstance(node, ast.Call):
            names_one = ast.unparse(node.func).endswith(("Notice.of", "notify", "context.warn"))
            given = node.args[:names_one] + [each.value for each in node.keywords if each.arg == "stamp"]
        elif isinstance(node, ast.FunctionDef) and node.name == "_warnings":
            given = [each.value.elts[0] for each in ast.walk(node) if isinstance(each, ast.Yield)]
        values = (constants.get(ast.unparse(each), each) for each in given)
        yield from (value.value for value in values if isinstance(value, ast.Constant))


def test_every_kind_that_is_raised_is_declared():
    kinds = {kind for module in modules() for kind in raised(module)}
    assert {"unjudged_replies", "missing_probabilities", "absent_classes", "truncated"} <= kinds <= KINDS.keys()


def test_every_kind_that_is_declared_is_used():
    texts = {node.value for module in modules() for node in ast.walk(module) if isinstance(node, ast.Constant)}
    assert KINDS.keys() - texts == set()
