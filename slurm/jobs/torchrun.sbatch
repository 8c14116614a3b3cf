#!/usr/bin/env bash
# A PyTorch trainer under torchrun. Copy it and edit the top, or: sbatch torchrun.sbatch SCRIPT...
#SBATCH --job-name=train
#SBATCH --nodes=2-4           # as many as are free; with --ntasks-per-node, Slurm gives the fewest
#SBATCH --gpus-per-node=4     # delete this line to train on CPUs
#SBATCH --mincpus=16          # on each node; at least 2 a rank, one for its read-ahead thread
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300   # time enough for a step and a save
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

trainer=(trainer.py train.yaml ckpt 100000)
ranks_per_node=${SLURM_GPUS_ON_NODE:-1} # each takes the GPU of its LOCAL_RANK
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

export OMP_NUM_THREADS=$((cpus_per_rank > 1 ? cpus_per_rank - 1 : 1)) # one is for reading ahead
# After a signal torchrun would kill its ranks in 30 s, in mid-save. Slurm's own limits are enough.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-86400}
first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

# Slurm signals torchrun and its ranks alike. SIGUSR1 would kill torchrun, so that ignores it.
exec riffle-requeue srun --mpi=none --wait=60 \
    --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" \
    bash -c 'trap "" USR1; exec "$@"' - \
    torchrun --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$ranks_per_node" \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" \
    --rdzv-endpoint="$first_node:$((20000 + SLURM_JOB_ID % 10000))" \
    "${trainer[@]}"
