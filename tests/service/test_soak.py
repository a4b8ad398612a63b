"""The short form of benchmarks/soak.py."""

import asyncio

from benchmarks.soak import soak


def test_paced_streams_among_viewers_and_churn_lose_no_frame(shared_server):
    result = asyncio.run(soak(shared_server, seconds=2, count=10))
    assert result.wrong_streams() == []
    assert [client.count for client in result.clients[1:]] == [200] * 9
