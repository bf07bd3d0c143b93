"""An op that may still happen raises Pending, and never Failed."""

import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import apply, command, eventually, pending_approval, running_dev, state_folder

import capgate


def test_an_op_is_pending_through_an_outage_and_the_same_call_joins_it(monkeypatch, tmp_path, caplog):
    caplog.set_level(logging.WARNING, "capgate")
    monkeypatch.setenv("CAPGATE_ORG", "outage")
    with state_folder() as state, ThreadPoolExecutor() as pool:
        monkeypatch.setenv("CAPGATE_DIR", str(state))
        with running_dev():
            apply(tmp_path / "config")
            run = capgate.Run(patience_ms=300)
            waiting = pool.submit(run.artifact_write, "output/ask/a", "once")
            approval = pending_approval()
            eventually(lambda: approval in caplog.text)
        pending = waiting.exception()
        assert (type(pending), pending.approval_id) == (capgate.Pending, approval)
        with pytest.raises(capgate.Pending) as again:
            run.artifact_write("output/ask/a", "once")
        assert again.value.op_id == pending.op_id
        with pytest.raises(capgate.Failed, match="unavailable"):
            run.artifact_write("output/never-sent", "")

        with running_dev(), run:
            command("approvals", "approve", approval)
            assert run.artifact_write("output/ask/a", "once").size == 4
            assert run.show()["ops"] == 1


def test_an_op_outlives_its_runner_and_a_resumed_run_has_its_result(org):
    run = capgate.Run()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(run.artifact_write, "output/ask/a", "once", id="asked")
        approval = pending_approval()
        run._runner._process.kill()
    lost = pickle.loads(pickle.dumps(waiting.exception()))
    assert (type(lost), lost.op_id) == (capgate.RunnerLost, "asked")
    with pytest.raises(capgate.RunError) as unsent:
        run.artifact_list()
    assert not isinstance(unsent.value, capgate.Pending)
    run.cancel()

    with capgate.Run(resume=run.id) as resumed:
        command("approvals", "approve", approval)
    assert [(line["id"], line["status"]) for line in resumed.inherited] == [("asked", "ok")]
