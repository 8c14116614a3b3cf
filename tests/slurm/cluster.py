"""Starts slurm/local-cluster for one test, and runs Slurm's commands in it.

The cluster has namespaces of its own, so a small agent inside it runs each command for the test.
The cluster ends with that agent.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
from driver import HANG_SECONDS, ROOT

LOCAL_CLUSTER = ROOT / "slurm/local-cluster"
JOBS = ROOT / "slurm/jobs"
CANNOT_START = 125
ONE_RANK_A_NODE = ["--gpus-per-node=1", "--mincpus=1"]

# Runs inside the cluster: a command for each line.
AGENT = """
import json, subprocess, sys
print("ready", flush=True)
for line in sys.stdin:
    words = json.loads(line)
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""


def skip_if_it_cannot_start(status, message):
    """Daemons that are there and do not start are a fault, and not a reason to skip."""
    if status == CANNOT_START and "did not start" not in message:
        pytest.skip(message.strip())


def until(condition, explain=lambda: ""):
    deadline = time.monotonic() + HANG_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.4)
    return found


def job_output():
    return "".join(path.read_text() for path in sorted(Path().glob("slurm-*.out")))


def reports():
    """What `riffle run --json` has printed in the jobs."""
    return [json.loads(line) for line in job_output().splitlines() if line.startswith('{"')]


class Cluster:
    def __enter__(self):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.agent = subprocess.Popen(
            [LOCAL_CLUSTER, sys.executable, "-c", AGENT], text=True, **pipes
        )
        if self.agent.stdout.readline() != "ready\n":
            message = self.agent.communicate()[1]
            skip_if_it_cannot_start(self.agent.returncode, message)
            pytest.fail(message)
        return self

    def __exit__(self, *_):
        self.agent.terminate()
        self.agent.communicate()

    def attempt(self, *words):
        print(
            json.dumps([str(word) for word in ("timeout", HANG_SECONDS, *words)]),
            file=self.agent.stdin,
            flush=True,
        )
        return subprocess.CompletedProcess(words, *json.loads(self.agent.stdout.readline()))

    def run(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stderr + job_output()
        return done.stdout.strip()

    def submit(self, *words):
        return self.run("sbatch", "--parsable", *words)

    def occupy(self, *flags):
        """Queues a job that takes whole nodes for good."""
        return self.submit("--exclusive", "--output=/dev/null", *flags, "--wrap", "sleep 999")

    def job(self, number):
        return dict(re.findall(r"(\w+)=(\S*)", self.run("scontrol", "show", "job", number)))

    def controller_log(self):
        return self.run("sh", "-c", 'cat "$RIFFLE_CLUSTER/slurmctld.log"')

    def explain(self):
        return self.controller_log()[-3000:] + "\n" + job_output()

    def await_start(self, number, sign):
        """Until `sign` shows that the job's trainer is at work."""
        until(lambda: sign() or self.job(number)["JobState"] == "FAILED", self.explain)
        assert sign(), self.explain()

    def await_end(self, number, expected="COMPLETED"):
        ends = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT"}

        def ended():
            job = self.job(number)
            return job["JobState"] in ends and job

        job = until(ended, self.explain)
        assert job["JobState"] == expected, self.explain()
        return job
