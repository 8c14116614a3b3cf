#!/usr/bin/env bash
# An MPI trainer under srun. Copy it and edit the top, or: sbatch srun.sbatch TRAINER...
#SBATCH --job-name=train
#SBATCH --nodes=2-4           # as many as are free; with --ntasks-per-node, Slurm gives the fewest
#SBATCH --gpus-per-node=4     # delete this line to train on CPUs
#SBATCH --mincpus=16          # on each node; at least 2 a rank, one for its read-ahead thread
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300   # time enough for a step and a save
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

trainer=(riffle run train.yaml --ckpt ckpt --save-every 1000)
ranks_per_node=${SLURM_GPUS_ON_NODE:-1}
pmi=pmix # one of `srun --mpi=list`: pmix for Open MPI, pmi2 for MPICH, cray_shasta on a Cray
export SLURM_PMIX_FENCE=ring # Slurm 22.05's default can crash a rank in MPI_Init
scratch=${SLURM_TMPDIR:-${TMPDIR:-/tmp}} # on each node's own disk, for Riffle's cache

# ---- Nothing below needs editing.
(($# == 0)) || trainer=("$@")
# The ranks inherit this limit, and need it to keep their token files open.
(($(ulimit -Sn) >= 131072)) || ulimit -Sn 131072 2>/dev/null || ulimit -Sn hard
# A folder in memory or on a shared file system is no scratch disk.
case $(stat -f -c %T "$scratch" 2>/dev/null) in
ext2/ext3 | xfs | btrfs | zfs | f2fs) export RIFFLE_SCRATCH=${RIFFLE_SCRATCH-$scratch} ;;
esac
cpus_per_rank=$((SLURM_CPUS_ON_NODE / ranks_per_node))

# Each rank sees all GPUs of its node, as NCCL wants, and takes the one of its local rank.
exec riffle-requeue srun --mpi="$pmi" --wait=60 \
    --ntasks=$((SLURM_JOB_NUM_NODES * ranks_per_node)) --ntasks-per-node="$ranks_per_node" \
    --cpus-per-task="$cpus_per_rank" --cpu-bind=cores \
    "${trainer[@]}"
