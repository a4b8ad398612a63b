import asyncio

import pytest

from momentap_service import kernels
from tests.servers import wait_for
from tests.service.talk import LMS, code


def test_a_server_that_cannot_make_filters_is_unhealthy_until_it_can(serve, monkeypatch):
    def fail(*_):
        raise OSError("the compiler is broken")

    monkeypatch.setattr(kernels, "RETRY_SECONDS", 0)
    http = serve().http
    with monkeypatch.context() as broken:
        broken.setattr("momentap.filter.Pipeline", fail)
        assert code(http.put("/v1/filters/a", json=LMS, headers={"Connection": "close"})) == (500, "internal_error")
        wait_for(lambda: not http.get("/healthz").is_success)
        assert code(http.get("/healthz")) == (503, "compile_failed")
    wait_for(lambda: http.get("/healthz").is_success, 120)
    assert http.put("/v1/filters/a", json=LMS).status_code == 201


def test_the_usual_kernels_are_warmed_up_only_while_no_filter_is_in_use(monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    warming = kernels.Kernels()
    warming.pending += kernels.USUAL
    asyncio.run(warming.maintain(in_use=True))
    assert len(warming.pending) == len(kernels.USUAL)
    monkeypatch.setattr(kernels.log, "exception", pytest.fail)
    for _ in kernels.USUAL:
        asyncio.run(warming.maintain(in_use=False))
    assert not (warming.pending or warming.broken)
