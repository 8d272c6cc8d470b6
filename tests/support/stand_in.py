"""A device that computes on the CPU but behaves like a GPU where it matters to our code.

Its tensors have no NumPy view and no address, and an operation that mixes them with the host's
raises, as on CUDA. Installing it cannot be undone, so it runs in worker processes.
"""

from functools import cache

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_NAME = "standin"
_TRANSFERS = {aten.copy_.default, aten._to_copy.default}


class StandIn(torch.Tensor):
    @staticmethod
    def __new__(cls, values):
        wrapper = torch.Tensor._make_wrapper_subclass(
            cls,
            values.shape,
            strides=values.stride(),
            storage_offset=values.storage_offset(),
            dtype=values.dtype,
            device=torch.device(_NAME, 0),
        )
        wrapper.held = values
        return wrapper

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __repr__(self):
        return f"StandIn({self.held})"

    def __deepcopy__(self, memo):
        return self.clone()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return _run(operation, arguments, options or {})


def _run(operation, arguments, options):
    tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
    if operation not in _TRANSFERS and any(not isinstance(x, StandIn) and x.ndim for x in tensors):
        raise RuntimeError(f"{operation} mixes tensors of the host and of the device")
    leaving = getattr(options.get("device"), "type", None) == "cpu"
    given = {id(getattr(x, "held", x)): x for x in tensors}

    def unwrap(x):
        if isinstance(x, torch.device):
            return torch.device("cpu")
        return x.held if isinstance(x, StandIn) else x

    def wrap(x):
        if leaving or not isinstance(x, torch.Tensor):
            return x
        return given[id(x)] if id(x) in given and operation._schema.is_mutable else StandIn(x)

    out = tree_map(wrap, operation(*tree_map(unwrap, arguments), **tree_map(unwrap, options)))
    if torch.Tag.inplace_view in operation.tags:  # The wrapper's shape must follow.
        return return_and_correct_aliasing(operation, arguments, options, out)
    return out


@cache
def _library():
    _setup_privateuseone_for_python_backend(_NAME)
    library = torch.library.Library("aten", "IMPL")
    factories = [aten.empty.memory_format, aten.empty_strided.default, aten.eye.default]
    for operation in [*factories, aten.arange.default, aten.arange.start, aten.arange.start_step]:
        library.impl(operation, lambda *a, _op=operation, **k: _run(_op, a, k), "PrivateUse1")
    return library


def stand_in_device():
    _library()
    return torch.device(_NAME, 0)
