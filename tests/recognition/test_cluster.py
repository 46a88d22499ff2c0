import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster

import v1circuits as vc
from v1circuits import workers
from v1circuits.analysis.cli import main
from v1circuits.analysis.protocol import benchmark
from v1circuits.errors import ImageError, V1CircuitsError
from v1circuits.recognition import sharing
from v1circuits.recognition.rows import read_one
from v1circuits.runtime.threads import count_threads
from v1circuits.workers import spread


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler on loopback, and two worker processes that nothing restarts."""
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **options) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        # By default a worker waits 30 s for data that a dead one held.
        impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
        processes = [
            subprocess.Popen(command, env=impatient, stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            with Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_task_keeps_to_one_core(cluster):
    def threads(_):
        from threadpoolctl import threadpool_info

        return {count_threads(-1), *(pool["num_threads"] for pool in threadpool_info())}

    assert dict(spread(threads, range(2), cluster[0])) == {0: {1}, 1: {1}}


def test_splits_give_the_same_scores_on_a_cluster(cluster, small_model, class_folder):
    run = partial(benchmark, small_model, class_folder, n_train=2, runs=2, fresh=True)
    for here, there in zip(run().scores, run(scheduler=cluster[0]).scores, strict=True):
        np.testing.assert_array_equal(here.confusion, there.confusion)
        assert (here.strength, here.validation) == (there.strength, there.validation)


def test_a_command_takes_a_scheduler_and_relative_paths(
    cluster, class_folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(class_folder)
    for name, extra in [("here", []), ("there", ["--scheduler", cluster[0]])]:
        arguments = ["features", "flat", "--layer", "C1", "-o", str(tmp_path / f"{name}.npz")]
        assert CliRunner().invoke(main, arguments + extra).exit_code == 0
    with np.load(tmp_path / "here.npz") as here, np.load(tmp_path / "there.npz") as there:
        np.testing.assert_array_equal(here["features"], there["features"])


def test_a_bad_image_is_named_from_a_worker(cluster):
    with pytest.raises(ImageError, match=r"image 1.*NaN"):
        vc.extract("hmax", [np.eye(9), np.eye(9) * np.nan], "C1", scheduler=cluster[0])


def test_rows_are_the_same_when_a_worker_is_killed_in_mid_run(
    cluster, small_model, class_folder, monkeypatch
):
    address, (victim, survivor) = cluster
    circuit = vc.train(class_folder, model=small_model).circuit
    pid, fatal = victim.pid, getattr(signal, "SIGKILL", signal.SIGTERM)

    def die_at_work(reader, jobs):
        time.sleep(0.05)  # Long enough that the other worker cannot take every task
        if os.getpid() == pid and jobs[0][0] > 4:
            os.kill(pid, fatal)
        return [(job[0], read_one(reader, job)) for job in jobs]

    monkeypatch.setattr(sharing, "_TASK_IMAGES", 1)
    monkeypatch.setattr(sharing, "_read_all", die_at_work)
    rows = vc.extract(circuit, class_folder, scheduler=address)
    assert victim.wait(30) != 0 and survivor.poll() is None
    np.testing.assert_array_equal(rows, vc.extract(circuit, class_folder))


def test_an_address_that_makes_no_sense_is_named(monkeypatch):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 1)
    with pytest.raises(V1CircuitsError, match="no Dask scheduler answers at 'nonsense://x'"):
        list(spread(abs, [1], "nonsense://x"))


def test_every_core_means_this_process_share_of_them(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_threads(n) for n in (-1, None, 3)] == [1, 1, 3]
