# The compilers of `./dev wheel`, and the libraries that it bundles. The sysroot decides the oldest
# glibc on which the wheel runs.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - sysroot_linux-64=2.28
  - gcc_linux-64=13.4.0
  - gxx_linux-64=13.4.0
  - patchelf=0.19.2
  - pkg-config=0.29.2
  - hdf5=2.2.0=nompi*
  - jansson=2.15.0
  - liblzf=3.6
  - xxhash=0.8.3
  - yaml=0.2.5
  - zlib=1.3.2
