"""Sweeps, with real processes."""

import csv
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from repro import runs
from repro.errors import InputError
from repro.runs._batches import launch, slurm

SWEEP = ["sweep", "haas.double_descent", "--preset", "smoke", "--device", "cpu", "--workers", "2"]
# A background job inherits a deaf ear for Ctrl-C, which a terminal's does not have.
MAIN = """
import resource, runpy, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
runpy.run_module("repro", run_name="__main__")
"""


def start(tmp_path, *arguments, room=10**9):
    command = [sys.executable, "-c", MAIN.format(room=room), *SWEEP, *arguments]
    return subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )


def finish(process):
    said = process.communicate()[1]
    return process.returncode, said


def stored(tmp_path):
    return {path: path.stat().st_mtime_ns for path in tmp_path.glob("sweeps/*/runs/*/haas/*.npz")}


def table(tmp_path):
    newest = max(tmp_path.glob("sweeps/*/*.csv"), key=lambda path: path.stat().st_mtime_ns)
    assert newest.with_suffix(".png").exists()
    with newest.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.slow
def test_two_sweeps_share_a_folder_and_a_changed_config_is_run_anew(tmp_path):
    both = [start(tmp_path, "--grid", f"noise=0.5,{noise}") for noise in (0.1, 1)]
    assert [finish(process)[0] for process in both] == [0, 0]
    before = stored(tmp_path)
    assert len(before) == 3
    status, said = finish(start(tmp_path, "--grid", "noise=0.1,0.5,1,2"))
    assert (status, "4 runs, of which 3 are finished" in said) == (0, True)
    assert before.items() < stored(tmp_path).items()
    measured = [float(row["measured"]) for row in table(tmp_path) if row["noise"] == "2.0"]
    alone = runs.run("haas.double_descent", "smoke", noise=2.0).claims()
    assert measured[-3:] == pytest.approx(alone[-1].measured)
    whole = runs.load_sweep("haas.double_descent", tmp_path / "sweeps")
    assert (whole.test.dims, whole.noise.size) == (("noise", "seed", "draw", "features"), 4)
    assert np.all(whole.test.mean(["seed", "draw"]).isel(features=-1).diff("noise") > 0)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_the_same_command_resumes(tmp_path, stop):
    arguments = "--seeds", "0", "1", "2"
    process = start(tmp_path, *arguments)
    while not stored(tmp_path):
        assert process.poll() is None
        time.sleep(0.01)
    os.killpg(process.pid, stop)
    status, said = finish(process)
    assert status != 0
    assert "Traceback" not in said
    before = stored(tmp_path)
    assert len(before) < 3
    assert finish(start(tmp_path, *arguments))[0] == 0
    assert before.items() < stored(tmp_path).items()
    assert {row["seed"] for row in table(tmp_path)} == set("012")
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.slow
def test_no_room_on_disk_and_a_damaged_file_are_made_good(tmp_path):
    status, said = finish(start(tmp_path, room=1_000))
    assert (status, "Traceback" in said, stored(tmp_path)) == (1, False, {})
    assert finish(start(tmp_path))[0] == 0
    (result,) = stored(tmp_path)
    good = table(tmp_path)
    result.write_bytes(result.read_bytes()[:900])
    assert finish(start(tmp_path))[0] == 0
    assert table(tmp_path) == good


@pytest.mark.slow
def test_a_failing_run_leaves_the_rest_and_sets_the_status(tmp_path):
    status, said = finish(start(tmp_path, "--grid", f"test_size={10**13},50"))
    assert (status, "failed" in said) == (1, True)
    statuses = {(row["test_size"], row["status"] == "error") for row in table(tmp_path)}
    assert statuses == {(str(10**13), True), ("50", False)}


def test_a_run_that_is_killed_leaves_the_others_alone(tmp_path):
    jobs = [lambda: os.kill(os.getpid(), signal.SIGKILL), (tmp_path / "ran").touch, lambda: 1 / 0]
    killed, fine, failed = launch.locally(jobs, 2, [tmp_path / name for name in "abc"])
    assert ("killed" in killed, fine, "ZeroDivisionError" in failed) == (True, "", True)
    assert (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_gpu_that_is_not_there_is_refused_by_the_sweep_and_by_each_worker(python):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    done = python("-m", "repro", *SWEEP[:4], "--device", "gpu", env=hidden)
    assert (done.returncode, "JAX finds no gpu" in done.stderr) == (2, True)
    work = "from repro import runs; runs.run('haas.fig2')"
    assert "JAX finds no gpu" in python("-c", work, env=hidden | {"REPRO_DEVICE": "gpu"}).stderr


def test_each_worker_gets_its_own_gpu_or_a_share_of_one(monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr(launch, "_devices", lambda: ("gpu", 2))
    assert launch._environments(None, 9) == [
        {"CUDA_VISIBLE_DEVICES": name, "REPRO_DEVICE": "gpu"} for name in "35"
    ]
    new, deprecated = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
    assert [each[new] for each in launch._environments(4, 9)] == ["0.375"] * 4
    monkeypatch.setenv(deprecated, "0.5")  # JAX refuses to start with both
    (first, *_) = launch._environments(4, 9)
    assert (first[deprecated], new in first) == ("0.250", False)


def test_workers_get_what_the_caller_has_left_of_a_gpu(monkeypatch):
    import jax

    jax.devices()
    assert launch._has_started_jax()
    usage = {"pool_bytes": 0, "bytes_limit": 12e9}
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(memory_stats=lambda: usage)])
    with monkeypatch.context() as patched:
        patched.setattr(jax, "default_backend", lambda: "tpu")
        with pytest.raises(InputError, match="holds the TPU"):
            launch._environments(None, 9)
    monkeypatch.setattr(launch, "_devices", lambda: ("gpu", 1))
    assert launch._environments(None, 9) == [{"REPRO_DEVICE": "gpu"}]
    usage["pool_bytes"] = 12e9
    for workers, share in (1, "0.150"), (2, "0.075"):
        assert launch._environments(workers, 9)[0]["XLA_CLIENT_MEM_FRACTION"] == share
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "0.9")
    with pytest.raises(InputError, match="holds 90%"):
        launch._environments(None, 9)


def test_slurm_jobs_do_not_inherit_the_submitters_job_and_are_sought_on_their_cluster(
    tmp_path, monkeypatch
):
    seen = []
    monkeypatch.setenv("SLURM_CPU_BIND", "quiet,mask_cpu:0x1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    monkeypatch.setattr(slurm.shutil, "which", bool)
    for step in "_sent", "_wait":
        monkeypatch.setattr(slurm, step, lambda *_: seen.append(dict(os.environ)) or [])
    slurm.on_cluster([], None, tmp_path, {"clusters": "other"})
    for variables in seen:
        assert {k: v for k, v in variables.items() if "SLURM" in k and "CONF" not in k} == {
            "SLURM_CLUSTERS": "other"
        }
    assert (len(seen), os.environ["SLURM_MEM_PER_CPU"]) == (2, "100")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_workers_end_with_their_sweep(tmp_path, stop):
    process = start(tmp_path, "--grid", "draws=100000", "--seeds", "0", "1")
    while len(list(tmp_path.rglob(".run.lease"))) < 2:
        assert process.poll() is None
        time.sleep(0.05)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    finish(process)  # its pipe closes once no descendant holds it
    alive = psutil.wait_procs(children, timeout=3)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert children


@pytest.mark.parametrize(
    ("limit", "minutes"),
    [(30, 30), ("2:30", 3), ("1:30:00", 90), ("1-2", 1_560), ("1-0:05", 1_445)],
)
def test_the_time_limit_reaches_submitit(limit, minutes, tmp_path):
    parameters = slurm._parameters({"time": limit, "exclusive": True}, tmp_path)
    assert (parameters["timeout_min"], parameters["slurm_additional_parameters"]) == (
        minutes,
        {"exclusive": True},
    )


def in_queue(*options):
    listed = subprocess.check_output(["squeue", "-h", "-r", "-o", "%i", *options], text=True)
    return listed.split()


@pytest.mark.slurm
def test_queued_jobs_are_sent_once_in_several_arrays_and_a_suspended_one_is_waited_for(tmp_path):
    arguments = "--seeds", *"01234", "--slurm", "exclusive", "time=10"  # MaxArraySize is 3
    first = start(tmp_path, *arguments)
    while not (running := in_queue("-t", "R")) or len(list(tmp_path.rglob(".slurm-job"))) < 5:
        assert first.poll() is None, first.stderr.read()
        time.sleep(0.1)
    subprocess.run(["scontrol", "suspend", running[0]], check=True)
    first.kill()
    second = start(tmp_path, *arguments)
    while in_queue("-t", "R,PD") and in_queue("-t", "R"):
        time.sleep(1)
    time.sleep(5)
    assert second.poll() is None
    subprocess.run(["scontrol", "resume", running[0]], check=True)
    status, said = finish(second)
    assert (status, "in the queue already" in said) == (0, True), said
    assert len(list(tmp_path.rglob("*_submitted.pkl"))) == len(stored(tmp_path)) == 5


@pytest.mark.slurm
def test_a_job_that_fails_is_reported_without_sacct(tmp_path):
    status, said = finish(start(tmp_path, "--grid", f"test_size={10**13}", "--slurm"))
    assert (status, "log.err" in said) == (1, True)


@pytest.mark.slurm
def test_a_job_array_on_a_real_slurm_survives_preemption(tmp_path):
    slow = "--grid", "draws=1500", "--seeds", "0", "1", "2"
    process = start(tmp_path, *slow, "--slurm", "time=10")
    while not list(tmp_path.glob("sweeps/*/runs/*/.run.lease")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.1)
    running = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()[0]
    subprocess.run(["scontrol", "requeue", running], check=True)
    status, said = finish(process)
    assert status == 0, said
    assert {row["seed"] for row in table(tmp_path)} == set("012")
