"""Random operations and faults on a real installation, against a plain model. See frame.py.

RECSYS_TEST_STEPS sets the length of the run, and RECSYS_TEST_SEED chooses another one. The seed
fixes the operations but not their timing, so a failure is reported with its steps, and not shrunk.
"""

import os
import time
from collections import Counter
from importlib import import_module
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.stateful.frame import INVARIANTS, OPERATIONS, World
from tests.stateful.installations import OneMachine, SeveralMachines

STEPS = int(os.environ.get("RECSYS_TEST_STEPS", "40"))
SEED = int(os.environ.get("RECSYS_TEST_SEED", "1"))
SETTINGS = """
[experiments.trial]
A = {}
B = {}
[placements.home]
max_shows = 2
[schedule]
train = "off"
[retention]
log_minutes = 0
"""
VIEW = "CREATE VIEW acts AS SELECT user, count(*), count(DISTINCT item) FROM events GROUP BY 1"

for path in sorted(Path(__file__).parent.glob("ops_*.py")):
    import_module(f"tests.stateful.{path.stem}")


def steps():
    """Hypothesis cannot weight rules, so one rule draws from all the operations."""
    weighted = [each for each in OPERATIONS for _ in range(each.weight)]

    def step(ticket):
        chosen = Random(f"{SEED} {ticket}").choice(weighted)
        return st.tuples(
            st.just(ticket), st.just(chosen.run), st.fixed_dictionaries(chosen.arguments)
        )

    return st.integers(0, 2**64).flatmap(step)


class Run:
    """All of Hypothesis's examples act on one installation, so that its history grows long."""

    def __init__(self, world):
        self.world, self.done, self.seconds, self.failure = world, [], Counter(), None
        self._tickets = set()

    def step(self, ticket, run, arguments):
        """Hypothesis repeats parts of its examples, which would undo the weights."""
        if self.failure or len(self.done) == STEPS or ticket in self._tickets:
            return
        self._tickets.add(ticket)
        self.done.append((run.__name__, arguments))
        began = time.monotonic()
        try:
            run(self.world, **arguments)
            for check in INVARIANTS:
                check(self.world)
        except Exception as error:  # Hypothesis would replay it on a changed installation.
            self.failure = error
        self.seconds[run.__name__] += time.monotonic() - began

    def report(self):
        for number, (name, arguments) in enumerate(self.done, 1):
            print(number, name, arguments)
        for name, count in Counter(name for name, _ in self.done).most_common():
            print(f"{name}: {count} steps, {self.seconds[name]:.1f} s")
        print(self.world.parts.output)


@pytest.mark.timeout(300 + 2 * STEPS)
def test_one_machine_follows_the_model(site):
    follow_the_model(site, OneMachine(site))


@pytest.mark.slow
@pytest.mark.timeout(300 + 4 * STEPS)
def test_several_machines_follow_the_model(site, kafka, own_redis, bucket):
    parts = SeveralMachines(site, kafka, own_redis, bucket)
    try:
        follow_the_model(site, parts)
    finally:
        parts.stop()  # While Redis and the store still answer.


def follow_the_model(site, parts):
    site.append("recsys.toml", [SETTINGS])
    site.set(views=site.append("views.sql", [VIEW]))
    run = Run(World(site, parts))

    @seed(SEED)
    class Installation(RuleBasedStateMachine):
        @rule(step=steps())
        def act(self, step):
            run.step(*step)

    options = settings(
        max_examples=STEPS // 3 + 5,
        stateful_step_count=25,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(Installation, settings=options)
        if run.failure:
            raise run.failure
        assert len(run.done) == STEPS
        run.world.settle()
    finally:
        run.report()
        run.world.http.close()
