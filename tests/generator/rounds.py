"""Puts many seeds through one instance, each in a schema of its own."""
import signal
from collections import Counter
from random import Random
from typing import Callable, Sequence

from tests.generator import changes, definitions
from tests.generator.schemas import make_schema
from tests.generator.sessions import Session
from tests.generator.values import SHARED_TYPES
from tests.rig.compare import dump_differences, row_differences
from tests.rig.faults import add_parameters
from tests.rig.instance import Instance
from tests.rig.system import CommandError
from tests.rig.waiting import wait_until

SESSIONS = 3
STEPS_DURING_LOAD, STEPS_AFTER_LOAD = 30, 200

# The first makes transactions stream before they end. The rest change how values read as text.
SOURCE_SETTINGS = ["logical_decoding_work_mem = '64kB'", "DateStyle = 'SQL, DMY'",
                   "IntervalStyle = sql_standard", "TimeZone = 'Asia/Kathmandu'",
                   "extra_float_digits = -3", "bytea_output = escape"]
TARGET_SETTINGS = ["DateStyle = 'Postgres, MDY'", "array_nulls = off", "xmloption = document",
                   "standard_conforming_strings = off"]

# The seeds' transactions are small, so only small batches fill up.
PARALLEL = "APPLY_PARALLELISM 4\nGROUPTRANSOPS 3"


class Scenario:
    """One seed's tables, and the work on them."""

    def __init__(self, seed: int, ddl: bool = False) -> None:
        self.chance, self.ddl = Random(seed), ddl
        self.tables, self.definitions = make_schema(self.chance, f"seed_{seed}")

    def create(self, session: Session) -> None:
        session.connection.execute(f"SET LOCAL lock_timeout = 0; {'; '.join(self.definitions)}")
        for table in self.tables:
            for _ in range(self.chance.choice([0, 5, 10])):
                session.attempt(changes.insert(self.chance, table))

    def work(self, sessions: list[Session], steps: int, hold: Callable[[bool], None]) -> None:
        """`hold` stops and starts the Replicat, which moves the boundaries of its batches."""
        chance = self.chance
        sessions = sessions[:chance.randint(1, len(sessions))]
        ending, holding = chance.choice([0.05, 0.2, 0.5]), chance.choice([0, 0.02, 0.2])
        hold(chance.random() < 0.8)
        for _ in range(steps):
            session = chance.choice(sessions)
            session.change(chance, changes.any_change(chance, self.tables))
            if self.ddl and chance.random() < 0.1:
                session.change(chance, definitions.any_definition(chance, self.tables), ddl=True)
            if chance.random() < 0.1:
                session.mark()
            if chance.random() < 0.05:
                session.undo()
            if chance.random() < ending:
                session.finish(chance)
            if chance.random() < holding:
                hold(chance.random() < 0.6)
        for session in sessions:
            while session.state != "idle":
                session.finish(chance)
        hold(False)


def replicat_holder(instance: Instance) -> Callable[[bool], None]:
    replicats = [each for each in instance.processes() if "RSTRAIT" in each.command()]

    def hold(held: bool) -> None:
        for replicat in replicats:
            replicat.signal(signal.SIGSTOP if held else signal.SIGCONT)

    return hold


def kill_a_worker(instance: Instance, chance: Random) -> None:
    managers = [home.daemon.pid for home in instance.homes if home.daemon]
    workers = [each for each in instance.processes() if each.parent in managers]
    if workers:
        chance.choice(workers).signal(signal.SIGKILL)


def count_parallel_work(instance: Instance, counts: Counter[str]) -> None:
    for group in instance.receiver.status()["groups"]:
        if group["name"] == "RSTRAIT":
            counts["parallel batches"] += group["counters"]["parallel_batches"]
    counts["parallel rollbacks"] += instance.receiver.events().count("one by one")


def run_round(instance: Instance, seeds: Sequence[int], counts: Counter[str],
              kills: bool = False, ddl: bool = False, parameters: str = "") -> list[str]:
    """Returns what went wrong, in which the schemas name the seeds. Adds its work to `counts`."""
    source = instance.source
    source.execute(SHARED_TYPES)
    scenarios = [Scenario(seed, ddl) for seed in seeds]
    sessions = [Session(source, counts) for _ in range(SESSIONS)]
    for database, settings in (source, SOURCE_SETTINGS), (instance.target, TARGET_SETTINGS):
        for setting in settings:
            database.execute(f"ALTER DATABASE {database.name} SET {setting}")
    try:
        for scenario in scenarios:
            scenario.create(sessions[0])
        instance.start()
        if parameters:
            add_parameters(instance.receiver, "RSTRAIT", parameters)
        if ddl:
            # The first start waits for open transactions, and a session here waits for nobody.
            wait_until(lambda: "ESTRAIT started" in instance.sender.events(), "capture to start")
        chance = Random(seeds[0])
        for steps in STEPS_DURING_LOAD, STEPS_AFTER_LOAD:
            for scenario in scenarios:
                scenario.work(sessions, steps, replicat_holder(instance))
                if kills and chance.random() < 0.15:
                    kill_a_worker(instance, chance)
            instance.wait()
            if differences := row_differences(source, instance.target):
                return differences
        count_parallel_work(instance, counts)
        return dump_differences(source, instance.target)
    except CommandError as error:
        return [str(error)]
    finally:
        for session in sessions:
            session.connection.close()
