"""A time limit for Python code that offers none, on every platform."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """Not an Exception, since the libraries that it interrupts catch those and carry on."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise OutOfTime in the block, at any point. So the block must only change what is its own."""
    thread = ctypes.c_ulong(threading.get_ident())
    finished = threading.Lock()

    def interrupt() -> None:
        if finished.acquire(blocking=False):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(OutOfTime))

    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), interrupt)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if not finished.acquire(blocking=False):
            timer.join()  # The exception must land here, and not in whatever comes next.
