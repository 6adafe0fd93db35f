"""Values that are costly to load and never change under their key."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Cache:
    """A shelf for each kind of value, holding the `size` that were used last."""

    def __init__(self) -> None:
        self._shelves: dict[str, OrderedDict[Hashable, Any]] = defaultdict(OrderedDict)
        self._lock = threading.Lock()

    def get(self, shelf: str, key: Hashable, load: Callable[[], Value], size: int = 32) -> Value:
        with self._lock:
            kept = self._shelves[shelf]
            if key in kept:
                kept.move_to_end(key)
                value: Value = kept[key]
                return value
        value = load()
        with self._lock:
            kept[key] = value
            while len(kept) > size:
                kept.popitem(last=False)
        return value
