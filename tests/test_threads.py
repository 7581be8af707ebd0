import signal
import threading
import time

import pytest

from bayesord.threads import alongside, in_threads, interruptible, set_threads, thread_count


@pytest.fixture(autouse=True)
def four_threads():
    set_threads(4)
    yield
    set_threads(None)


def test_nested_work_shares_the_threads_and_keeps_its_order():
    def outer(number):
        return thread_count(), list(in_threads(lambda more: number + more, range(30)))

    assert list(in_threads(outer, [0, 100])) == [(2, [*range(n, n + 30)]) for n in (0, 100)]
    assert thread_count() == 4


def test_nested_work_stops_once_the_caller_is_interrupted():
    began, done = threading.Event(), []

    def step(number):
        began.set()
        time.sleep(0.005)
        done.append(number)

    def outer(interrupted):
        if interrupted and began.wait():
            raise KeyboardInterrupt
        list(in_threads(step, range(2000)))

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(outer, [True, False]))
    assert len(done) < 1000


def test_an_interrupt_inside_a_finaliser_is_not_lost():
    class Unlucky:
        def __del__(self):
            raise KeyboardInterrupt

    # A shell starts background jobs with Ctrl-C ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), interruptible():
            Unlucky()
            for _ in range(500):
                time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, earlier)


def test_work_alongside_stops_with_its_block_and_passes_on_its_own_failure(monkeypatch):
    monkeypatch.setenv("BAYESORD_THREADS", "2")
    done = []

    def long_work():
        done.extend(in_threads(lambda _: time.sleep(0.01), range(1000)))

    with pytest.raises(KeyboardInterrupt), alongside(long_work):
        raise KeyboardInterrupt
    assert len(done) < 1000
    with pytest.raises(ZeroDivisionError), alongside(lambda: 1 / 0):
        pass
