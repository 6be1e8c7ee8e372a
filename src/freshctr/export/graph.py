"""An ONNX graph under construction, and the steps that its parts share."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import TensorProto, helper

BOOL, FLOAT, DOUBLE = TensorProto.BOOL, TensorProto.FLOAT, TensorProto.DOUBLE
INT64, STRING = TensorProto.INT64, TensorProto.STRING
CONTRIB = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


class Graph:
    """Nodes and constants. A value is known by its name, which never is one of `reserved`."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[str, np.ndarray] = {}
        """Not copied: they may be strided views of a table that fills the memory."""
        self.prefix = "_"
        while any(name.startswith(self.prefix) for name in reserved):
            self.prefix += "_"
        self._numbers = count()

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operator's result. Operands are names, or constants: int64 and float32 if plain."""
        return self.add_several(1, operator, *operands, **attributes)[0]

    def add_several(
        self, outputs: int, operator: str, *operands: Any, **attributes: Any
    ) -> list[str]:
        """The results of an operator that has several."""
        names = [each if isinstance(each, str) else self.constant(each) for each in operands]
        results = [self._name(operator) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, **attributes))
        return results

    def constant(self, value: Any) -> str:
        kind = {str: object, float: np.float32}.get(type(value))
        name = self._name("constant")
        self.constants[name] = np.asarray(value, kind)
        return name

    def cast(self, value: str, kind: int) -> str:
        return self.add("Cast", value, to=kind)

    def join(self, values: Sequence[str], axis: int = 0) -> str:
        return self.add("Concat", *values, axis=axis) if len(values) > 1 else values[0]

    def stack(self, columns: Sequence[str]) -> str:
        """Columns [B] as lines [columns, B]. The run fails if their lengths differ."""
        return self.join([self.add("Unsqueeze", column, [0]) for column in columns])

    def count(self, flags: str) -> str:
        """How many are true, as a scalar."""
        return self.add("ReduceSum", self.cast(flags, INT64), keepdims=0)

    def refuse(self, faults: str, value: str, reason: str) -> str:
        """`value`, unless a fault is true: then the run fails, with `reason` in its message.

        ONNX has no assertion, but the runtime quotes the name of a Reshape that does not fit.
        """
        shape = self.add("Add", self.add("Shape", value), self.count(faults))
        name = f"{reason} (node {next(self._numbers)})"
        return self.add("Reshape", value, shape, allowzero=1, name=name)

    def repair(self, faults: str, text: str, mend: Callable[[], str]) -> str:
        """`text` or, only if a fault is true, what the nodes that `mend` adds make of it."""
        return self.add(
            "If",
            self.cast(self.count(faults), BOOL),
            then_branch=self._branch(mend),
            else_branch=self._branch(lambda: self.add("Identity", text)),
        )

    def fold(self, steps: str, text: str, step: Callable[[str, str], str]) -> str:
        """`text` after some steps, each of which takes its number and the text so far."""
        number, goes_on, so_far = (self._name("loop") for _ in range(3))
        body = self._branch(lambda: step(number, so_far))
        value = helper.make_tensor_value_info
        body.input.extend([value(number, INT64, []), value(goes_on, BOOL, [])])
        body.input.append(value(so_far, STRING, None))
        body.output.insert(0, value(goes_on, BOOL, []))
        return self.add("Loop", steps, np.True_, text, body=body)

    def take(self, values: str | np.ndarray, places: str) -> str:
        """`values[places]` of a flat array. Gather would copy each by a call of its own."""
        taken = self.add("GatherElements", values, self.add("Reshape", places, [-1]))
        return self._shaped(taken, places)

    def search(self, ordered: str, wanted: str, first: Any, size: int, last: Any = None) -> str:
        """For each of `wanted`, the last place in `ordered` whose value is no greater.

        A binary search of `size` places from `first`, which is the answer if no later one is, that
        stops short at `last`. It has no Where, which is slower than this arithmetic.
        """
        shape = self.add("Shape", wanted)
        place, *ends = (
            self.add("Reshape", self.add("Expand", bound, shape), [-1])
            for bound in ([first] if last is None else [first, last])
        )
        flat = self.add("Reshape", wanted, [-1])
        while half := size // 2:
            probe = self.add("Add", place, half)
            probe = self.add("Min", probe, *ends) if ends else probe
            fits = self.add("LessOrEqual", self.add("GatherElements", ordered, probe), flat)
            place = self.add("Max", place, self.add("Mul", probe, self.cast(fits, INT64)))
            size -= half
        return self._shaped(place, wanted)

    def _shaped(self, values: str, like: str) -> str:
        return self.add("Reshape", values, self.add("Shape", like), allowzero=1)

    def _branch(self, build: Callable[[], str]) -> Any:
        outer, self.nodes = self.nodes, []
        result = helper.make_tensor_value_info(build(), STRING, None)
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, self._name("branch"), [], [result])

    def _name(self, kind: str) -> str:
        return f"{self.prefix}{kind}_{next(self._numbers)}"


def by_line(values: Any, dtype: type = np.int64) -> np.ndarray:
    """One constant for each line of a value [lines, B]."""
    return np.array(values, dtype)[:, None]
