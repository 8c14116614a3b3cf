from pathlib import Path

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage


class Riffle(CMakePackage, CudaPackage):
    """Globally shuffled token batches for language-model training."""

    # The checkout that holds this recipe. A site that keeps a copy of the recipe names its mirror.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("Apache-2.0")
    version("main", branch="main")

    variant("nccl", default=True, when="+cuda", description="Fan batches out over NCCL")

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+cuda")
    depends_on("cmake@3.22:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("mpi")
    depends_on("hdf5@1.10.7: +mpi")
    depends_on("jansson@2.13:")
    depends_on("liblzf cflags=-fPIC")  # it is a static library, and goes into a shared one
    depends_on("libyaml")
    depends_on("xxhash@0.8:")
    depends_on("zlib-api")
    depends_on("python@3.10:", type="run")  # for riffle-scale
    depends_on("cuda@12:", when="+cuda")
    depends_on("nccl@2.26:", when="+nccl")
    # Spack does not hand a variant down, and nccl refuses to build without this one.
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"nccl cuda_arch={arch}", when=f"+nccl cuda_arch={arch}")

    requires("platform=linux")

    def cmake_args(self):
        spec = self.spec
        args = [
            self.define_from_variant("RIFFLE_CUDA", "cuda"),
            self.define("HDF5_ROOT", spec["hdf5"].prefix),
            self.define("RIFFLE_LZF", "ON"),
            self.define("MPI_C_COMPILER", spec["mpi"].mpicc),
        ]
        if spec.satisfies("+cuda") and not spec.satisfies("cuda_arch=none"):
            args.append(self.define("CMAKE_CUDA_ARCHITECTURES", spec.variants["cuda_arch"].value))
        if spec.satisfies("+cuda~nccl"):
            args.append(self.define("NCCL_INCLUDE_DIR", ""))
        return args
