"""Wall time, CPU time and memory of work that other processes do."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil


@dataclass
class Usage:
    wall: float = 0.0
    cpu: float = 0.0


@contextmanager
def metered(*pids):
    """Measure a block. Its CPU time is that of these processes with all their descendants, and
    that of our own children which ended within it."""
    usage = Usage()
    cpu, wall = _cpu_seconds(pids), time.perf_counter()
    yield usage
    usage.wall = time.perf_counter() - wall
    usage.cpu = _cpu_seconds(pids) - cpu


@contextmanager
def peak_memory(pids):
    """Yields a dict that ends up with the greatest resident bytes seen of each process."""
    peaks = dict.fromkeys(pids, 0)
    over = threading.Event()

    def sample():
        while not over.wait(0.1):
            for pid in pids:
                with suppress(psutil.NoSuchProcess):
                    peaks[pid] = max(peaks[pid], psutil.Process(pid).memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peaks
    finally:
        over.set()
        sampler.join()


def _cpu_seconds(pids):
    ours = os.times()
    total = ours.children_user + ours.children_system
    for root in map(psutil.Process, pids):
        for process in [root, *root.children(recursive=True)]:
            total += sum(process.cpu_times()[:4])  # Its own, and its ended children's.
    return total
