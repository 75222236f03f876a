"""TensorFlow and Keras."""

from __future__ import annotations

import re
from collections.abc import Iterable

FUNCTION = "tensorflow.function"
_MODEL = re.compile(r"keras\.(Model|Sequential|load_model|model_from_json|clone_model|applications\.(\w+\.)?[A-Z]\w+)")
_OPERATION = re.compile(
    r"tensorflow\.((nn|math|image|random|linalg)\.)?(?!get_|\w*initiali|trainable_|(global|local|all)_variables$)[a-z]\w*"
)


def is_model(made_by: str, bases: Iterable[str]) -> bool:
    return any(_MODEL.fullmatch(name) for name in (made_by, *bases))


def creates_op(name: str) -> bool:
    return _OPERATION.fullmatch(name) is not None
