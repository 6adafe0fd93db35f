"""Threads that start only if their block lasts long enough to need them."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

_TICK_S = 0.25

_lock = threading.Lock()
_due_at: dict[Callable[[], None], float] = {}
_is_ticking = False


@contextlib.contextmanager
def in_background(work: Callable[[threading.Event], None], after_s: float) -> Iterator[None]:
    """Starts `work` up to a tick later than `after_s`. Its event is set when the block ends."""
    global _is_ticking
    ended = threading.Event()

    def start() -> None:
        threading.Thread(target=work, args=[ended], daemon=True).start()

    with _lock:
        if not _is_ticking:
            threading.Thread(target=_tick, daemon=True).start()
            _is_ticking = True
        _due_at[start] = time.monotonic() + after_s
    try:
        yield
    finally:
        with _lock:
            _due_at.pop(start, None)
        ended.set()


def _tick() -> None:
    """It ends when nothing waits, so that an idle worker does not wake."""
    global _is_ticking
    while True:
        time.sleep(_TICK_S)
        with _lock:
            now = time.monotonic()
            for start in [it for it, due_at in _due_at.items() if due_at <= now]:
                with contextlib.suppress(RuntimeError):  # With no thread to be had, it tries again.
                    start()
                    del _due_at[start]
            if not _due_at:
                _is_ticking = False
                return
