"""Numba's compiler, less the work that kernels have no use for.

This file, `substitutes.py`, `loading.py` and `compile.py` build on Numba's internals, so pyproject.toml
allows only the versions of Numba that they were tried with.
"""

from typing import Any

import numpy as np
from numba.core import ir, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, LoweringPass, register_pass

from emcore.kernels.substitutes import ALLOCATORS, EXTREMES

_NEEDLESS = (
    untyped_passes.InlineClosureLikes,
    untyped_passes.WithLifting,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
    typed_passes.AnnotateTypes,
)
"""Kernels have no closures, comprehensions, `with` blocks or long array expressions.

The last pass serves only `inspect_types`. Take it off this list to use that.
"""


@register_pass(mutates_CFG=False, analysis_only=False)
class _Substitute(FunctionPass):
    """Puts the `ALLOCATORS` and `EXTREMES` in the place of the functions of the same names."""

    _name = "emcore_substitute"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        calls = [call for block in code.blocks.values() for call in block.find_exprs("call")]
        given_two = {call.func.name for call in calls if len(call.args) == 2}
        for block in code.blocks.values():
            for statement in block.find_insts(ir.Assign):
                value, target = statement.value, statement.target.name
                if isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in ALLOCATORS:
                    owner = code.get_definition(value.value)
                    if isinstance(owner, ir.Global) and owner.value is np:
                        statement.value = ir.Global(value.attr, ALLOCATORS[value.attr], value.loc)
                elif isinstance(value, ir.Global) and value.name in EXTREMES and target in given_two:
                    statement.value = ir.Global(value.name, EXTREMES[value.name], value.loc)
        return True


class _KernelCode(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Numba also builds an optimiser for each mere declaration, and runs one on Python's wrapper."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration and not function.name.startswith("_ZN7cpython"):
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _PieceCode(_KernelCode):
    def _finalize_final_module(self) -> None:
        """It needs no machine code of its own."""
        self._finalized = True


@register_pass(mutates_CFG=False, analysis_only=False)
class _OfferToKernels(LoweringPass):
    """Callers find a function by its entry point. A piece has none, so any unique object stands in."""

    _name = "emcore_offer_to_kernels"

    def __init__(self) -> None:
        LoweringPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        state.cr = state.cr._replace(cfunc=object())
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True


class KernelCompiler(CompilerBase):
    code: type[JITCodeLibrary] = _KernelCode

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.code(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        passes = DefaultPassBuilder.define_nopython_pipeline(state)
        passes.passes = [step for step in passes.passes if step[0] not in _NEEDLESS]
        passes.add_pass_after(_Substitute, untyped_passes.IRProcessing)
        if state.flags.no_cpython_wrapper:
            state.flags.no_compile = True
            passes.add_pass_after(_OfferToKernels, typed_passes.NativeLowering)
        passes.finalize()
        return [passes]


class PieceCompiler(KernelCompiler):
    code = _PieceCode
