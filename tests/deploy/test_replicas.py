"""Three replicas behind HAProxy, with clients streaming. The writers raise at any answer that an unbroken run lacks."""

from numpy.testing import assert_array_equal

import momentap as mt
from momentap_client import connect
from tests.cluster import TOKEN, Cluster
from tests.filters.signals import system
from tests.servers import wait_for
from tests.writers import CONFIG, Blocking, JavaScript, Pipelined, Retuner, writing

X, D, _ = system(1000, 32)


def test_a_cluster_through_every_fault(tmp_path):
    """One test, since starting a cluster takes longer than most faults."""
    with Cluster(tmp_path) as cluster:
        for check in (only_the_token_opens_it, a_filter_has_one_home, a_stream_outlives_its_home, streams_resume):
            check(cluster)
        a_full_store_can_be_freed(cluster)
        for replica in cluster.replicas:
            assert "Traceback" not in replica.log
            assert "does not persist" not in replica.log
            assert TOKEN not in replica.log + cluster.proxy.log


def only_the_token_opens_it(cluster):
    assert "<html" in cluster.http.get("/", headers={"Authorization": ""}).text
    assert cluster.http.get("/v1/filters", headers={"Authorization": ""}).status_code == 401
    assert cluster.http.get("/v1/filters", headers={"Origin": cluster.url}).status_code == 200
    assert cluster.http.get("/v1/filters", headers={"Origin": "http://elsewhere.example"}).status_code == 403


def a_filter_has_one_home(cluster):
    names = [f"spread{index}" for index in range(40)]
    for name in names:
        with connect(cluster.url, name, token=TOKEN, **CONFIG) as f:
            f.process(X, D)
            f.reset()
    held = [replica.metric("momentap_filters_in_memory") for replica in cluster.replicas]
    assert min(held) > 0 and sum(held) == len(names)
    assert not any("handed over" in replica.log for replica in cluster.replicas)
    for replica in cluster.replicas:
        assert replica.http.get("/v1/filters").json()["total"] == len(names)
    with cluster.http.stream("GET", "/v1/filters/spread0/events") as events:
        assert next(events.iter_lines()) == "event: report"


def a_stream_outlives_its_home(cluster):
    """When a replica rejoins, an open stream stays on the stand-in while HTTP calls go home."""
    local = mt.Filter(**CONFIG)

    def carry_on():
        assert_array_equal(f.process(X, D), local.process(X, D))

    with connect(cluster.url, "moving", token=TOKEN, timeout=120, **CONFIG) as f:
        carry_on()
        cluster.kill(until=carry_on)
        carry_on()
        assert_array_equal(f.weights, local.weights)
        assert f.report() == local.report()
        cluster.http.patch("/v1/filters/moving", json={"step": 0.001}).raise_for_status()
        local.retune(step=0.001)
        carry_on()


def streams_resume(cluster):
    with writing(cluster.url, [Blocking, Pipelined, JavaScript, Pipelined, Retuner], token=TOKEN, pace=0.03) as crowd:
        for fault in (cluster.pause, cluster.roll, cluster.restart_store, cluster.restart_proxy):
            fault(until=crowd.carry_on)


def a_full_store_can_be_freed(cluster):
    before = cluster.proxy.log.count(gave_up := "backend replicas has no server available")
    cluster.store.client.config_set("maxmemory", 1)
    for index, replica in enumerate(cluster.replicas):
        assert replica.http.put(f"/v1/filters/late{index}", json=CONFIG).status_code == 503
    wait_for(lambda: cluster.proxy.log.count(gave_up) > before, what="the proxy")
    wait_for(lambda: cluster.http.delete("/v1/filters/spread0").status_code == 204)
