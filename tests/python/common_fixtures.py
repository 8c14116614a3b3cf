"""Fixtures and hooks for the folders that use the Python package.

It is a plugin that pyproject.toml names, and no conftest.py, so that tests/install shares it.
"""

import os
import re
import sys

import pytest
from programs import BUILD, ROOT

# The package as it lies in the checkout, on the library of the build; also for child processes.
os.environ["RIFFLE_LIBRARY"] = str(BUILD / "lib/libriffle.so")
os.environ["PYTHONPATH"] = str(ROOT / "runtime/python")
os.environ.update(OMPI_MCA_mpi_yield_when_idle="1", OMP_NUM_THREADS="1")

LARGE_PACKAGES = ["accelerate", "datasets", "lightning", "torch", "torchdata", "transformers"]


def is_quick_tier(config):
    return config.getoption("markexpr") == "not slow"


def pytest_configure(config):
    """Hides from the quick tier what it does not install, so that it runs the same either way."""
    if is_quick_tier(config):
        sys.modules.update(dict.fromkeys(LARGE_PACKAGES))
        os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_ignore_collect(collection_path, config):
    """pytest imports a file to learn its marks, which fails if the file imports torch. So the quick
    tier looks in the text for a `pytestmark` that makes the whole file slow."""
    if is_quick_tier(config) and collection_path.suffix == ".py":
        text = collection_path.read_text()
        return bool(re.search(r"^pytestmark = (\[[^]]*)?pytest\.mark\.slow\b", text, re.M)) or None


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def counting(in_own_folder):
    from tokens import write_counting  # imports riffle, which needs the variables above

    write_counting("counting.h5")
