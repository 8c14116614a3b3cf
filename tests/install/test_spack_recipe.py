"""The Spack recipe's arguments configure this checkout, against the system's libraries.

Spack is in none of the package collections that the tests may use. So a few lines stand in for it,
and this says nothing about how Spack resolves the recipe's dependencies.
"""

import runpy
import shutil
import sys
from types import SimpleNamespace

import pytest
from programs import BUILD, ROOT, attempt

RECIPE = ROOT / "runtime/install/spack_repo/riffle/packages/riffle/package.py"


class Spec(dict):
    def __init__(self, cuda):
        hdf5, mpi = SimpleNamespace(prefix="/usr"), SimpleNamespace(mpicc=shutil.which("mpicc"))
        super().__init__(hdf5=hdf5, mpi=mpi)
        self.answers = {"+cuda": cuda, "cuda_arch=none": not cuda, "+cuda~nccl": cuda}
        self.variants = {"cuda_arch": SimpleNamespace(value=("80", "90"))}

    def satisfies(self, question):
        return self.answers[question]


class CMakePackage:
    def define(self, name, value):
        return f"-D{name}={';'.join(value) if isinstance(value, tuple) else value}"

    def define_from_variant(self, name, variant):
        return self.define(name, "ON" if self.spec.satisfies(f"+{variant}") else "OFF")


class CudaPackage:
    cuda_arch_values = ("80", "90")


@pytest.mark.parametrize("cuda", [False, True], ids=["~cuda", "+cuda~nccl"])
def test_cmake_takes_every_argument(monkeypatch, cuda):
    if cuda and not (BUILD / "cuda").exists():
        pytest.skip("there is no CUDA toolkit")
    directives = ["depends_on", "license", "requires", "variant", "version"]
    for name, content in {
        "spack.package": dict.fromkeys(directives, lambda *_, **__: None),
        "spack_repo.builtin.build_systems.cmake": {"CMakePackage": CMakePackage},
        "spack_repo.builtin.build_systems.cuda": {"CudaPackage": CudaPackage},
    }.items():
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(**content))
    package = runpy.run_path(str(RECIPE))["Riffle"]()
    assert package.git == ROOT.as_uri()
    package.spec = Spec(cuda)
    done = attempt("cmake", "-S", ROOT, "-B", "b", *package.cmake_args())
    # CMake warns of an argument that the project does not use.
    assert (done.returncode, done.stderr) == (0, "")
    assert f"CUDA {'ON' if cuda else 'OFF'}, NCCL OFF" in done.stdout
