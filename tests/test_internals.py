"""What posterior/internals.py assumes. After an upgrade, a failure here names what has moved."""

import ctypes
import dataclasses
import inspect

import numba
from nutpie import compile_pymc

from bayesord.posterior.internals import c_address


def test_nutpie_still_takes_a_compiled_model_with_these_fields():
    fields = dataclasses.fields(compile_pymc.CompiledPyMCModel)
    assert {field.name for field in fields if field.default is dataclasses.MISSING} == {
        "dims", "compiled_logp_func", "compiled_expand_func", "initial_point_func", "shared_data",
        "shared_var_keys", "user_data", "n_expanded", "shape_info", "logp_func", "expand_func",
        "_n_dim", "_shapes", "_coords",
    }, "nutpie's CompiledPyMCModel has changed: update internals.nutpie_target"  # fmt: skip


def test_nutpie_still_calls_its_c_functions_with_these_arguments():
    for maker, arguments in [
        (compile_pymc._make_c_logp_func, "(dim, x_, out_, logp_, user_data_)"),
        (compile_pymc._make_c_expand_func, "(dim, expanded, x_, out_, user_data_)"),
    ]:
        assert arguments in inspect.getsource(maker), (
            f"nutpie's {maker.__name__} has changed: update DENSITY and _AFTER_DRAW in internals.py"
        )


def test_numba_still_gives_a_compiled_function_a_c_entry():
    address = c_address(double := numba.njit(lambda x: 2 * x), numba.int64(numba.int64))
    assert ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(21) == double(21) == 42
