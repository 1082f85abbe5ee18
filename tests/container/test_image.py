import hashlib
import os
import re
import shutil
import subprocess

import harness
import pytest
from harness import CHECKOUT

from plumbench.reports.environment import environment

DOCKERFILE = (CHECKOUT / "docker" / "Dockerfile").read_text()


def stand_in(name, script, monkeypatch):
    program = harness.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").absolute()
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)


def test_the_base_is_pinned_and_the_user_is_not_root():
    assert re.search(r"^ARG BASE=nvidia/cuda:\S+@sha256:[0-9a-f]{64}$", DOCKERFILE, re.MULTILINE)
    assert re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE) == ["10001:10001"]
    assert all(re.search("--require-hashes|--no-index", line) for line in re.findall("pip install.*", DOCKERFILE))


def test_the_build_context_holds_the_installed_folders_and_no_more():
    patterns = [line for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    folders = re.findall(r'^"plumbench[\w.]*" = "(\w+)"', (CHECKOUT / "pyproject.toml").read_text(), re.MULTILINE)
    files = ["LICENSE", "README.md", "pyproject.toml", "docker/requirements.lock"]
    assert patterns[0] == "*"
    assert {line[1:] for line in patterns if line.startswith("!")} == {*folders, *files}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("has_gpu", [False, True])
def test_make_docker_builds_then_runs_as_the_host_user(has_gpu, monkeypatch, tmp_path):
    script = 'if [ "$1" = image ]; then echo sha256:abc; else printf "%s|" "$@" >> calls; echo >> calls; fi'
    stand_in("docker", script, monkeypatch)
    stand_in("nvidia-smi", f"exit {int(not has_gpu)}", monkeypatch)
    monkeypatch.setenv("HF_TOKEN", "hf_not_to_be_shown")
    arguments = ["-f", CHECKOUT / "docker" / "docker.mk", "docker", "ARGS=-k depth", f"DOCKER_CACHE={tmp_path}/cache"]
    shown = subprocess.run(["make", *arguments], check=True, capture_output=True, text=True).stdout
    calls = (tmp_path / "calls").read_text()
    build, run = (line.split("|")[:-1] for line in calls.splitlines())
    assert (build[0], run[0], run[-3:]) == ("build", "run", ["plumbench", "-k", "depth"])
    assert {f"{os.getuid()}:{os.getgid()}", "PLUMBENCH_IMAGE=plumbench sha256:abc", "HF_TOKEN"} <= set(run)
    assert ("--gpus=all" in run) == has_gpu
    assert "hf_not_to_be_shown" not in shown + calls


def test_the_environment_names_image_lock_driver_and_cards(monkeypatch):
    stand_in("nvidia-smi", 'echo "580.1, NVIDIA A"; echo "580.1, NVIDIA B, 80GB"', monkeypatch)
    monkeypatch.setenv("PLUMBENCH_IMAGE", "plumbench sha256:abc")
    monkeypatch.setenv("PLUMBENCH_LOCK_FILE", str(harness.write("lock", "numpy==2\n")))
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    found = environment()
    assert (found["image"], found["lock_sha256"]) == ("plumbench sha256:abc", hashlib.sha256(b"numpy==2\n").hexdigest())
    assert (found["driver"], found["gpus"]) == ("580.1", ["NVIDIA A", "NVIDIA B, 80GB"])
    assert found["determinism"]["CUBLAS_WORKSPACE_CONFIG"] == ":4096:8"


def test_a_broken_driver_costs_no_report(monkeypatch):
    stand_in("nvidia-smi", "echo 'Failed to initialize NVML, sorry'; exit 9", monkeypatch)
    monkeypatch.delenv("PLUMBENCH_LOCK_FILE", raising=False)
    found = environment()
    assert (found["driver"], found["gpus"], found["lock_sha256"]) == (None, [], None)
