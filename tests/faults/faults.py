"""What can go wrong. Each fault strikes a trial whose dataflow is busy, and then ends."""

import gzip
import signal
import threading
import time


def kill_worker(trial):
    trial.random.choice(trial.flow.processes).stop()
    time.sleep(trial.random.uniform(0, 0.1))  # The other processes run on for a moment.
    trial.restart_flow()


def terminate(trial):
    trial.flow.send_signal(signal.SIGTERM)
    trial.flow.wait(30)
    trial.restart_flow()


def change_workers(trial):
    shapes = [{"processes": p, "workers": w} for p, w in [(1, 1), (2, 1), (3, 1), (1, 2)]]
    trial.shape = trial.random.choice([shape for shape in shapes if shape != trial.shape])
    trial.restart_flow()


def second_copy(trial):
    """The first copy runs on beside the second, until another such fault replaces it."""
    trial.replace_twin()


def stall(trial):
    """A copy freezes in mid-batch, is replaced, and wakes up to write what it had."""
    frozen = trial.flow
    frozen.send_signal(signal.SIGSTOP)
    # One that froze while writing HOME's record of log files holds its replacement up.
    thaw = threading.Timer(10, frozen.send_signal, [signal.SIGCONT])
    thaw.start()
    try:
        trial.replace_twin()
        trial.wait_for_progress()
    finally:
        thaw.cancel()
        frozen.send_signal(signal.SIGCONT)


def lose_replies(trial):
    trial.relay.to_lose = trial.random.randint(1, 3)
    trial.feed_until(lambda: trial.relay.to_lose <= 0, "replies to lose")


def kill_redis(trial):
    trial.store.restart()


def cut_aof(trial):
    trial.store.kill()
    trial.store.cut_aof(trial.random.uniform(0.001, 0.1))
    trial.store.start()


def fail_over(trial):
    trial.store.fail_over()


def lose_node(trial):
    trial.store.lose(trial.random.choice(trial.store.primaries))


def kill_broker(trial):
    trial.writer.broker.restart()


def add_partition(trial):
    with trial.writing:
        trial.writer.add_partition()


def rotate_file(trial):
    with trial.writing:
        trial.writer.rotate()


def compress_file(trial):
    with trial.writing:
        rotated = trial.writer.rotate()
    with gzip.open(f"{rotated}.gz", "wb", compresslevel=1) as packed:
        packed.write(rotated.read_bytes())
    rotated.unlink()


OF_JOBS = (kill_worker, terminate, change_workers, second_copy, stall)
OF_SOURCES = {"files": (rotate_file, compress_file), "kafka": (kill_broker, add_partition)}
OF_STORES = {
    "single": (lose_replies, kill_redis, cut_aof),
    "sentinel": (fail_over,),
    "cluster": (lose_node,),
}
