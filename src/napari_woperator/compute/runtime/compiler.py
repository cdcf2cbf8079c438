"""numba pipelines that compile fewer functions than the default one, with the same results.

numba implements `min`, `max`, `np.empty` and `np.zeros` as Python functions, and compiles each as a separate module for
every combination of argument types. These pipelines generate their code at the call site instead.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils, ir
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.typing.npydecl import parse_dtype, parse_shape
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic
from numba.np import arrayobj


def _create_extremum_intrinsic(comparison: Callable[[Any, Any], Any]) -> Any:
    """Return an intrinsic for ``second if comparison(second, first) else first``, in the common type of both."""

    def select_extremum(typing_context: Any, first: types.Type, second: types.Type) -> Any:
        result_type = typing_context.unify_types(first, second)
        if not isinstance(result_type, types.Number | types.Boolean):
            return None

        def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            first_value, second_value = arguments
            compare = context.get_function(comparison, types.boolean(result_type, result_type))
            return builder.select(compare(builder, (second_value, first_value)), second_value, first_value)

        return result_type(result_type, result_type), generate_code

    return intrinsic(select_extremum)


def _define_allocation(shape: types.Type, dtype: types.Type | None, is_zeroed: bool) -> Any:
    """Return the signature and code generator of an allocation. Without `dtype`, the array is float64."""
    element_type = types.float64 if dtype is None else parse_dtype(dtype)
    dimension_count = parse_shape(shape)
    if element_type is None or dimension_count is None:
        return None
    array_type = types.Array(element_type, dimension_count, "C")

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, sizes = arrayobj._parse_empty_args(context, builder, signature, arguments)
        array = arrayobj._empty_nd_impl(context, builder, array_type, sizes)
        if is_zeroed:
            cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
        return array._getvalue()

    return array_type(shape) if dtype is None else array_type(shape, dtype), generate_code


_INTRINSICS: dict[tuple[object, int], Any] = {
    (min, 2): _create_extremum_intrinsic(operator.lt),
    (max, 2): _create_extremum_intrinsic(operator.gt),
    (np.empty, 1): intrinsic(lambda _, shape: _define_allocation(shape, None, is_zeroed=False)),
    (np.empty, 2): intrinsic(lambda _, shape, dtype: _define_allocation(shape, dtype, is_zeroed=False)),
    (np.zeros, 1): intrinsic(lambda _, shape: _define_allocation(shape, None, is_zeroed=True)),
    (np.zeros, 2): intrinsic(lambda _, shape, dtype: _define_allocation(shape, dtype, is_zeroed=True)),
}
"""By function and number of positional arguments."""


@register_pass(mutates_CFG=False, analysis_only=False)
class _InlineBuiltins(FunctionPass):
    """Replaces the calls in `_INTRINSICS`. Calls with keyword or variadic arguments are left to numba."""

    _name = "woperator_inline_builtins"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        function_ir = state.func_ir
        for block in function_ir.blocks.values():
            statements = []
            for statement in block.body:
                replacement = _find_intrinsic(function_ir, statement)
                if replacement is not None:
                    variable = block.scope.make_temp(statement.loc)
                    value = ir.Global(variable.name, replacement, statement.loc)
                    statements.append(ir.Assign(value, variable, statement.loc))
                    statement.value.func = variable
                statements.append(statement)
            block.body = statements
        function_ir._definitions = build_definitions(function_ir.blocks)
        return True


def _find_intrinsic(function_ir: ir.FunctionIR, statement: ir.Stmt) -> Any:
    """Return the intrinsic that replaces the function that `statement` calls, or None."""
    expression = statement.value if isinstance(statement, ir.Assign) else None
    if not isinstance(expression, ir.Expr) or expression.op != "call" or expression.kws or expression.vararg:
        return None
    definition = guard(get_definition, function_ir, expression.func)
    function = None
    if isinstance(definition, ir.Global):
        function = definition.value
    elif isinstance(definition, ir.Expr) and definition.op == "getattr":
        module = guard(get_definition, function_ir, definition.value)
        if isinstance(module, ir.Global) and module.value is np:
            function = getattr(np, definition.attr, None)
    return _INTRINSICS.get((function, len(expression.args)))


class KernelCompiler(Compiler):
    """The default pipeline, with `_InlineBuiltins`."""

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(_InlineBuiltins, IRProcessing)
        pipeline.finalize()
        return [pipeline]


class JitableCompiler(KernelCompiler):
    """Also omits the Python wrapper, for a function that only compiled code calls.

    numba compiles a function again for each set of caller options. The option `no_cpython_wrapper` would thus double
    the work for functions that both kinds of caller use. Here, numba has already recorded the options for the callees.
    """

    def define_pipelines(self) -> list[Any]:
        self.state.flags.no_cpython_wrapper = True
        return super().define_pipelines()
