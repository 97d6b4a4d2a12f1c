"""Runs one session from several threads at once, as a service does."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .calls import Call


def run_together(call: Call, callers: int, at_least: int, seconds: float) -> list[list[float]]:
    """Each caller's times in ms. Only those runs count that had all the others beside them."""
    times: list[list[float]] = [[] for _ in range(callers)]
    done, end = threading.Event(), time.perf_counter() + seconds

    def keep_calling(own: list[float]) -> None:
        try:
            call()  # It finds cold caches, and the arena has to grow.
            began = time.perf_counter()
            while not done.is_set():
                call()
                ended = time.perf_counter()
                if not done.is_set():
                    own.append((ended - began) * 1000)
                if ended >= end and all(len(one) >= at_least for one in times):
                    break
                began = ended
        finally:
            done.set()

    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(keep_calling, times))
    return times
