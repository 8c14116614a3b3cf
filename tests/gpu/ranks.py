"""Starts ranks that use NCCL, also where they must share a GPU."""

from machine import GPUS


def with_nccl(program, *words, ranks):
    """Words and options for driver.launch.

    NCCL refuses two ranks on one GPU of one host. Given a host name each, they talk over sockets.
    """
    if not 0 < GPUS < ranks:
        return words, {"program": program, "ranks": ranks}
    script = 'NCCL_HOSTID=rank-${OMPI_COMM_WORLD_RANK:-$PMI_RANK} exec "$0" "$@"'
    env = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_NET": "Socket", "NCCL_DEBUG": "WARN"}
    env["NCCL_DEBUG_FILE"] = "/dev/stderr"
    return ("-c", script, program, *words), {"program": "sh", "ranks": ranks, "env": env}
