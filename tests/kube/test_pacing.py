import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodetide.kube.pacing import RateLimit, RetryPause, wait_at_most


def test_a_burst_goes_at_once_and_the_rest_queue_in_order():
    limit = RateLimit(per_second=10, burst=3)
    assert [limit.reserve(100) for _ in range(5)] == pytest.approx([0, 0, 0, 0.1, 0.2])


def test_a_long_rest_earns_no_more_than_one_burst():
    limit = RateLimit(per_second=10, burst=2)
    limit.reserve(0)
    assert [limit.reserve(1000) for _ in range(3)] == pytest.approx([0, 0, 0.1])


@given(st.integers(1, 50), st.integers(1, 10), st.lists(st.floats(0, 5), max_size=40))
def test_no_stretch_of_time_holds_more_than_the_rate_and_a_burst(per_second, burst, arrivals):
    limit = RateLimit(per_second, burst)
    sent = [now + limit.reserve(now) for now in sorted(arrivals)]
    for first, start in enumerate(sent):
        for count, end in enumerate(sent[first:], 1):
            assert count <= burst + (end - start) * per_second + 1e-6


def test_pauses_double_up_to_the_longest_and_start_over_when_reset():
    pause = RetryPause(first=1, longest=6)
    for ceiling in (1, 2, 4, 6, 6):
        assert ceiling / 2 <= pause.take() <= ceiling
    pause.reset()
    assert pause.take() <= 1


def test_pauses_differ_between_watches():
    assert len({RetryPause().take() for _ in range(10)}) > 1


@pytest.mark.parametrize("turns_between", range(3))
async def test_a_cancellation_is_not_lost_when_the_awaited_news_comes_with_it(turns_between):
    news = asyncio.Event()

    async def wait_twice():
        await wait_at_most(60, news.wait())
        await asyncio.sleep(5)

    waiting = asyncio.create_task(wait_twice())
    for _ in range(3):
        await asyncio.sleep(0)
    news.set()
    for _ in range(turns_between):
        await asyncio.sleep(0)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
