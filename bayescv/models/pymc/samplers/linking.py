"""Compile a function that calls only its own copies of the functions inside it.

Numba optimises those copies again, but links a call to whichever copy the process loaded first.
With fast maths, two copies add in different orders, and a chain soon makes much of the last bit.
The draws would then depend on what PyTensor's cache held, and on the models compiled before.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _PrivateLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"


class SelfContained(Compiler):
    """The ``pipeline_class`` that does so."""

    def compile_extra(self, function: Any) -> Any:
        """Compile into a library whose helpers no other can stand in for."""
        self.state.library = _PrivateLibrary(self.state.targetctx.codegen(), function.__name__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
