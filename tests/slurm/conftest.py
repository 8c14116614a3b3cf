"""Every test runs in a temporary folder, with the build's programs on the PATH."""

import os

import pytest
from cluster import Cluster
from driver import BUILD

os.environ["PATH"] = f"{BUILD / 'bin'}:{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cluster(in_own_folder):
    with Cluster() as started:
        yield started
