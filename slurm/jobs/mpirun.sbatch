#!/usr/bin/env bash
# An MPI trainer under Open MPI's mpirun, for a Slurm without PMIx. Prefer srun.sbatch: a preemption
# ends mpirun's daemons before the ranks can save, so the job goes back to its last checkpoint.
# Copy it and edit the top, or: sbatch mpirun.sbatch TRAINER...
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
scratch=${SLURM_TMPDIR:-${TMPDIR:-/tmp}} # on each node's own disk, for Riffle's cache

# ---- Nothing below needs editing.
(($# == 0)) || trainer=("$@")
# The ranks inherit this limit, and need it to keep their token files open.
(($(ulimit -Sn) >= 131072)) || ulimit -Sn 131072 2>/dev/null || ulimit -Sn hard
# A folder in memory or on a shared file system is no scratch disk.
case $(stat -f -c %T "$scratch" 2>/dev/null) in
ext2/ext3 | xfs | btrfs | zfs | f2fs) export RIFFLE_SCRATCH=${RIFFLE_SCRATCH-$scratch} ;;
esac

# mpirun fails if any node has fewer CPUs than it is told to bind to. Slurm may give the nodes
# different numbers, listed as in 32(x2),16, and may count more than a node really has.
cpus_here=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
cpus=$(tr , '\n' <<<"$SLURM_JOB_CPUS_PER_NODE,$cpus_here" | cut -d '(' -f 1 | sort -n | sed -n 1p)
cpus_per_rank=$((cpus / ranks_per_node))

# Left alone, mpirun may bind a rank and its read-ahead thread to one core. Slurm counts hardware
# threads as CPUs. Without two for each rank, the ranks share all of them.
placement=(--map-by "ppr:$ranks_per_node:node:PE=$cpus_per_rank")
((cpus_per_rank >= 2)) || placement=(--map-by "ppr:$ranks_per_node:node" --bind-to none)

# Each rank sees all GPUs of its node, and takes the one of its local rank.
exec riffle-requeue mpirun -n $((SLURM_JOB_NUM_NODES * ranks_per_node)) \
    ${RIFFLE_SCRATCH:+-x RIFFLE_SCRATCH} --use-hwthread-cpus "${placement[@]}" \
    "${trainer[@]}"
