from concurrent.futures import Executor, Future
from threading import Lock

from bench.fleet.engine import Engine


class WithoutWorkers(Executor):
    def submit(self, *_):
        return Future()


def test_a_stop_does_not_wait_for_a_cluster_that_has_no_workers():
    lifeline, turns = Lock(), iter([False, True])
    lifeline.acquire()
    engine = Engine(WithoutWorkers(), lifeline, 2, 2, has_workers=lambda: False)

    def goes_on():
        if next(turns):
            engine.stop()
        return True

    answers = dict(engine.answers(["a", "b", "never begun"], 2, goes_on))
    assert {job: answer.code for job, answer in answers.items()} == {"a": 1, "b": 1}
    assert not lifeline.locked()
