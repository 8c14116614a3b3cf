# All that building Riffle with MPI needs, for a machine where you are not root. From this folder:
#
#     conda env create -f environment.yml && conda activate riffle && pip install .
name: riffle
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler # for nvcc, where a CUDA toolkit is loaded
  - cmake>=3.22
  - make
  - pkg-config
  - openmpi=5
  - hdf5=2.*=mpi_openmpi*
  - jansson
  - liblzf
  - xxhash
  - yaml
  - zlib
  - python>=3.10
  - pip
  - numpy
  - mpi4py>=4
