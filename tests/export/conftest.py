"""The firmware's arithmetic runs here as on a 32-bit board: a result that would not fit fails the test."""

import ast
import inspect

import pytest

from teasense_board import bodies, cues, fixed_point, recogniser, supervisor

STEADY_STATE_FUNCTIONS = {
    "add_frame",
    "run_step",
    "start_decision",
    "filter_votes",
    "compute_leads",
    "compute_gravity_cues",
    "_build_track",
    "_compute_channel_cues",
    "_compute_triad_cues",
    "_end_window",
    "_search_prototypes",
    "_compute_votes",
    "_search_batch",
    "_search_score_prototypes",
    "_filter_score",
}


def _check_range(number, bits):
    assert -(1 << bits) <= number < 1 << bits, f"{number} needs more than {bits + 1} bits"
    return number


def _check_shift(bit_count):
    assert 0 <= bit_count < 32, f"a shift by {bit_count}"
    return bit_count


def _build_call(check, *arguments):
    return ast.Call(ast.Name(check.__name__, ast.Load()), list(arguments), [])


class _OverflowCheckInserter(ast.NodeTransformer):
    """Viper wraps at 2**31. Bytecode allocates from 2**30 on, and so does what viper returns."""

    def __init__(self, bits):
        self.bits = ast.Constant(bits)

    def visit_BinOp(self, node):
        self.generic_visit(node)
        if isinstance(node.op, ast.LShift | ast.RShift):
            node.right = _build_call(_check_shift, node.right)
        return _build_call(_check_range, node, self.bits)

    def visit_AugAssign(self, node):
        target = ast.parse(ast.unparse(node.target), mode="eval").body
        return ast.Assign([node.target], self.visit(ast.BinOp(target, node.op, node.value)))

    def visit_Return(self, node):
        self.generic_visit(node)
        return ast.Return(_build_call(_check_range, node.value, ast.Constant(30))) if node.value else node


@pytest.fixture(scope="module")
def overflow_checks():
    with pytest.MonkeyPatch.context() as patch:
        for module in (fixed_point, bodies, cues, supervisor, recogniser):
            tree = ast.parse(inspect.getsource(module))
            for check in (_check_range, _check_shift):
                patch.setattr(module, check.__name__, check, raising=False)
            for owner in (tree, *(node for node in tree.body if isinstance(node, ast.ClassDef))):
                container = module if owner is tree else getattr(module, owner.name)
                for node in owner.body:
                    if isinstance(node, ast.FunctionDef) and (
                        node.decorator_list or node.name in STEADY_STATE_FUNCTIONS
                    ):
                        checked = ast.Module(
                            [_OverflowCheckInserter(31 if node.decorator_list else 30).visit(node)], []
                        )
                        namespace = {}
                        code = compile(ast.fix_missing_locations(checked), module.__file__, "exec")
                        exec(code, vars(module), namespace)
                        patch.setattr(
                            getattr(container, node.name), "__code__", namespace[node.name].__code__
                        )
        yield
