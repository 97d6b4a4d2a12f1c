"""Times a model as a service runs it: one session, with batches from several callers."""

import math
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from ortdoctor.experiments.bench import Bench
from ortdoctor.experiments.experiment import CannotCheck, Experiment
from ortdoctor.experiments.throughput.batches import batch_dimensions, batch_of, with_batch
from ortdoctor.experiments.throughput.search import Search, SetUp
from ortdoctor.machine.cgroups import available_memory
from ortdoctor.memory.estimate import Estimator
from ortdoctor.ort.process import OrtError, WorkerError
from ortdoctor.ort.session import Feeds, Session
from ortdoctor.progress import Budget
from ortdoctor.providers.registry import get_provider
from ortdoctor.schema.environment import Environment
from ortdoctor.schema.measurement import Run, SessionConfig
from ortdoctor.schema.throughput import Throughput
from ortdoctor.words import counted
from ortdoctor.workload.workload import MAX_INPUT_BYTES

_MAX_BATCH = 1024
_COUNTED_RUNS = 2
_DEVICE_CALLERS = (1, 2, 4)
_MEMORY_SHARE = 0.6


def search_throughput(bench: Bench, like: Run, machine: Environment) -> Experiment[Throughput]:
    """`like` is the timed run of the provider that will serve."""
    run = partial(_search, bench, like, machine)
    return Experiment("Throughput", run, provider=like.provider, cost_s=None, needs_cold_start=True)


def layouts_for(machine: Environment, threads: int | None) -> list[tuple[int, int]]:
    """Pairs of threads and callers. A session has `threads` - 1 workers, which callers share."""
    logical = max(1, math.ceil(machine.usable_cores))
    cores = min(logical, machine.physical_cores)
    if threads:
        filling = max(1, logical - threads + 1)
        pairs = [(threads, count) for count in (1, filling, 2, (filling + 1) // 2, logical)]
    else:
        half = max(1, cores // 2)
        pairs = [(cores, 1), (1, logical), (cores, 2), (1, cores), (half, cores - half + 1)]
        pairs += [(half, 1), (1, half), (1, 1)]
    return list(dict.fromkeys(pairs))


def _search(bench: Bench, like: Run, machine: Environment, budget: Budget) -> Throughput:
    provider, options, notes = get_provider(like.provider), bench.options, []
    layouts = layouts_for(machine, options.threads)
    if provider.id != "cpu":  # Its threads run only the nodes that it leaves to the CPU.
        layouts = [(layouts[0][0], callers) for callers in _DEVICE_CALLERS]
    replays = provider.needs_fixed_buffers(SessionConfig(provider.id).within(options.deployment))
    if replays or not provider.thread_safe:
        layouts = layouts[:1]
        session = "A captured graph" if replays else f"A {provider.label} session"
        notes.append(f"{session} is not thread-safe, so it gets one caller.")
    given = batch_of(bench.facts, like)
    with closing(_Service(bench, like, given, notes)) as service:
        batches = range(1, _MAX_BATCH + 1)
        if reason := "It has one shape" if replays else service.why_one_batch(layouts[0][0]):
            notes.append(f"{reason}, so a run is {counted(given, 'item')}.")
            batches = range(given, given + 1)
        search = Search(service.time, options.max_latency_ms, budget)
        best = search.run(layouts, batches, given)
    if not search.points:
        raise CannotCheck(" ".join(notes))
    if search.cut_short:
        notes.append("Some set-ups did not fit in the time; a larger `--budget` may find more.")
    feeds = with_batch(bench.facts, bench.feeds, best.batch) if best else {}
    return Throughput(
        provider=provider.id,
        best=best,
        points=list(search.points.values()),
        shapes={n: list(getattr(array, "shape", like.shapes[n])) for n, array in feeds.items()},
        notes=list(dict.fromkeys(notes)),
        software_device=like.software_device,
    )


class _Service:
    """Keeps a session for each count of threads, as far as memory allows."""

    def __init__(self, bench: Bench, like: Run, given: int, notes: list[str]) -> None:
        self._bench, self._like, self._given, self._notes = bench, like, given, notes
        self._estimator = Estimator(bench.workload, bench.workload.cases[0])
        self._room = available_memory() * _MEMORY_SHARE
        self._sessions: dict[int, Session] = {}
        self._feeds: dict[int, Feeds] = {given: bench.feeds}
        self._failed: set[SetUp] = set()

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def why_one_batch(self, threads: int) -> str:
        """Empty if the batch can vary. An axis counts items only if the outputs follow it."""
        bench, other = self._bench, 1 if self._given > 1 else 2
        if not (labels := {dimension.label for dimension in batch_dimensions(bench.facts)}):
            return "The model has no free batch axis"
        if labels & bench.options.workload.dims.keys():
            return "`--dim` fixes the batch"
        if not self._make_room(SetUp(other, threads, 1)):
            return "No larger batch fits"
        try:
            shapes = self._session(threads).run(self._batch(other)).shapes
        except OrtError:
            return f"A batch of {other} fails"
        all_seen = len(shapes) == len(bench.facts.outputs)
        stays = all_seen and shapes == self._like.output_shapes
        return "The outputs do not grow with the batch" if stays else ""

    def time(self, set_up: SetUp, seconds: float) -> Sequence[Sequence[float]] | None:
        batch = set_up.batch
        if set_up in self._failed or not self._make_room(set_up):
            return None
        try:
            session = self._session(set_up.threads)
            session.settle()
            return session.time_together(self._batch(batch), set_up.callers, _COUNTED_RUNS, seconds)
        except WorkerError as error:
            verb = "runs out of memory" if error.failure.kind == "memory" else "fails"
            callers = f" with {set_up.callers} callers" if set_up.callers > 1 else ""
            self._notes.append(f"A batch of {batch} {verb}{callers}.")
            self._failed.add(set_up)
            if not isinstance(error, OrtError):
                self.close()
            return None

    def _make_room(self, set_up: SetUp) -> bool:
        workload, facts = self._bench.workload, self._bench.facts
        sizes = {dimension.label: set_up.batch for dimension in batch_dimensions(facts)}
        need = self._estimator.at(workload.resized(workload.cases[0], sizes))
        needed = need.peak_bytes + (set_up.callers - 1) * 2 * (
            need.activation_bytes + need.cache_bytes
        )
        if needed + self._bench.worker.process.memory_bytes() > self._room:
            self.close()
        fed = sum(getattr(array, "nbytes", 0) for array in self._bench.feeds.values())
        has_run = set_up.batch <= self._given and set_up.callers == 1
        if has_run or (
            needed <= self._room and fed * set_up.batch / self._given <= MAX_INPUT_BYTES
        ):
            return True
        self._notes.append("Some set-ups were left out, as they need more memory than is free.")
        return False

    def _session(self, threads: int) -> Session:
        if threads not in self._sessions:
            config = SessionConfig(self._like.provider, threads=threads)
            self._sessions[threads] = self._bench.variant(config).open()
        return self._sessions[threads]

    def _batch(self, size: int) -> Feeds:
        if size not in self._feeds:
            self._feeds[size] = with_batch(self._bench.facts, self._bench.feeds, size)
        return self._feeds[size]
