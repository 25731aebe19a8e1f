"""Where jobs are done: on this machine, or on a Dask cluster. Both give a `concurrent.futures` executor."""

from __future__ import annotations

import contextlib
import itertools
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from bench.fleet.inventory import MOST_HOSTS
from bench.fleet.jobs import Answer, Job, Lifeline, perform
from bench.model.errors import BenchError, ExitCode
from bench.model.version import __version__

LOCAL_WIDTH = 32
_CONNECT_SECONDS = 20


@dataclass
class Engine:
    executor: Executor
    lifeline: Lifeline
    width: int  # how many jobs it does at once, unless the user says otherwise
    most: int
    has_workers: Callable[[], bool] = lambda: True
    is_stopped: bool = False

    def stop(self) -> None:
        """The members that are running put their hosts back, and no other begins."""
        if not self.is_stopped:
            self.is_stopped = True
            with contextlib.suppress(OSError, RuntimeError):  # a scheduler that is gone holds no lock
                self.lifeline.release()

    def answers(
        self, jobs: Iterable[Job], width: int, goes_on: Callable[[], bool] = lambda: True
    ) -> Iterator[tuple[Job, Answer]]:
        """In the order of their ends. `goes_on` is asked twice a second, and before any job begins."""
        waiting = iter(jobs)
        under_way: dict[Future[Answer], Job] = {}
        while True:
            room = min(width, self.most) - len(under_way) if goes_on() and not self.is_stopped else 0
            for job in itertools.islice(waiting, room):
                under_way[self.executor.submit(perform, job, self.lifeline)] = job
            if not under_way:
                return
            if self.is_stopped and not self.has_workers():  # Dask would keep their jobs until a new worker joins
                yield from (
                    (job, Answer(ExitCode.FAILED, ["The cluster has no workers."])) for job in under_way.values()
                )
                return
            # Not `wait`'s own list: it misses a future that Dask cancels.
            wait(under_way, 0.5, FIRST_COMPLETED)
            for future in [each for each in under_way if each.done()]:
                try:
                    answer = future.result()
                except Exception as error:  # the others must go on
                    answer = Answer(ExitCode.FAILED, [f"It gave no answer: {type(error).__name__}: {error}"])
                yield under_way.pop(future), answer


@contextlib.contextmanager
def open_engine(cluster: str | None) -> Iterator[Engine]:
    with _dask(cluster) if cluster else _local() as engine:
        try:
            yield engine
        finally:
            engine.stop()


@contextlib.contextmanager
def _local() -> Iterator[Engine]:
    """A thread only waits for its process. A process pool would end all its members when one is killed."""
    lifeline = threading.Lock()
    lifeline.acquire()
    with ThreadPoolExecutor(MOST_HOSTS) as executor:
        yield Engine(executor, lifeline, LOCAL_WIDTH, MOST_HOSTS)


@contextlib.contextmanager
def _dask(address: str) -> Iterator[Engine]:
    try:
        from distributed import Client, Lock
    except ImportError:
        raise BenchError("--cluster needs Dask. Run: pip install 'tunebench[cluster]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise BenchError(
            f"--cluster: no Dask scheduler answers at {address}: {error}. Start one, or correct it."
        ) from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise BenchError(f"--cluster: {address} has no workers. Start some with `dask worker {address}`.")
        versions = client.run(lambda: __import__("bench").__version__, on_error="return")
        if others := [worker for worker, version in versions.items() if version != __version__]:
            raise BenchError(f"--cluster: {', '.join(others)} cannot run members. Install bench {__version__} there.")
        lifeline = Lock(f"bench-{uuid.uuid4().hex}")  # the scheduler frees it when its holder has gone silent
        lifeline.acquire()
        yield Engine(
            client.get_executor(pure=False),
            lifeline,
            threads,
            threads,
            lambda: client.status == "running" and bool(client.nthreads()),
        )
