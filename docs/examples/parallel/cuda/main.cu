/* Data and tensor parallelism on GPUs, with one rank on each.
 *
 *     mpirun -n 4 example_cuda train.yaml TP STEPS
 *
 * Like a framework, it chooses its own GPU, coordinates and NCCL communicators, and tells Riffle.
 * All of a step is queued on one stream, and the host waits for it only to print the loss. */
#include "../job.h"
#include "kernels.h"

#include <cstdio>
#include <cstdlib>
#include <nccl.h>

constexpr int THREADS = 256, PRINT_EVERY = 10, TOKENS_MAX = 1 << 22;

struct communicators {
    ncclComm_t tensor, data;
};

static void check(cudaError_t code) {
    if (code != cudaSuccess)
        die("CUDA: %s", cudaGetErrorString(code));
}

static void check(ncclResult_t code) {
    if (code != ncclSuccess)
        die("NCCL: %s; run with NCCL_DEBUG=WARN", ncclGetErrorString(code));
}

/* Collective. Selects the GPU of the local rank. Returns true if every rank has a GPU. */
static bool choose_gpu() {
    MPI_Comm node;
    int local_rank, count = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &local_rank);
    MPI_Comm_free(&node);
    int found = cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
    if (found)
        check(cudaSetDevice(local_rank % count));
    MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return found;
}

/* Collective. Creates an NCCL communicator of the `size` ranks that give the same color. */
static ncclComm_t create_nccl_comm(int color, int rank, int size) {
    MPI_Comm group;
    ncclUniqueId id;
    ncclComm_t comm;
    MPI_Comm_split(MPI_COMM_WORLD, color, rank, &group);
    if (rank == 0)
        check(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, group);
    MPI_Comm_free(&group);
    check(ncclCommInitRank(&comm, size, id, rank));
    return comm;
}

static riffle_coordinates find_coordinates(int tp) {
    int rank, ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (tp == 0 || ranks % tp != 0 || HIDDEN % tp != 0)
        die("TP must divide the rank count of %d, and the %d hidden units", ranks, HIDDEN);
    riffle_coordinates at = RIFFLE_COORDINATES_INIT;
    at.tp_rank = rank % tp, at.tp_size = tp;
    at.replica = rank / tp, at.replicas = ranks / tp;
    return at;
}

static riffle_loader *open_loader(riffle_config *config, const riffle_coordinates &at,
                                  communicators *comms) {
    check(riffle_config_set_coordinates(config, &at, &err));
    check(riffle_config_set(config, "device", "cuda", &err));
    check(riffle_config_set(config, "gpu", "current", &err));
    check(riffle_config_set(config, "fanout", "nccl", &err));
    if (choose_gpu()) { /* if not, opening fails on all ranks, and says what is missing */
        comms->tensor = create_nccl_comm(at.replica, at.tp_rank, at.tp_size);
        comms->data = create_nccl_comm(at.tp_rank, at.replica, at.replicas);
        riffle_config_set_nccl_comm(config, comms->tensor);
    }
    riffle_loader *loader;
    check(riffle_open_mpi(config, MPI_COMM_WORLD, &loader, &err));
    return loader;
}

template <typename... Arguments>
static void launch(void (*kernel)(Arguments...), int threads, cudaStream_t stream,
                   Arguments... arguments) {
    kernel<<<(threads + THREADS - 1) / THREADS, THREADS, 0, stream>>>(arguments...);
    check(cudaGetLastError());
}

static model create_model(const riffle_info &at, cudaStream_t stream) {
    if (at.batch * at.row_len > TOKENS_MAX)
        die("the kernels take at most %d tokens in a batch", TOKENS_MAX);
    model m = {};
    m.units = HIDDEN / at.tp_size;
    m.first_unit = m.units * at.tp_rank;
    m.size = m.units * UNIT_SIZE;
    m.tokens = (int)(at.batch * at.row_len);
    check(cudaMalloc(&m.weights, (4 * m.size + TOTALS) * sizeof(float)));
    m.mean = m.weights + m.size;
    m.mean_square = m.mean + m.size;
    m.gradients = m.mean_square + m.size;
    m.totals = m.gradients + m.size;
    check(cudaMalloc(&m.inputs, m.tokens * sizeof(int32_t)));
    check(cudaMalloc(&m.labels, m.tokens * sizeof(int32_t)));
    check(cudaMalloc(&m.logits, m.tokens * sizeof(float) * VOCABULARY));
    launch(initialize, m.size, stream, m);
    return m;
}

static void destroy_model(const model &m) {
    check(cudaFree(m.weights));
    check(cudaFree(m.inputs));
    check(cudaFree(m.labels));
    check(cudaFree(m.logits));
}

static void queue_step(const model &m, int step, const communicators &comms, cudaStream_t stream) {
    const size_t logits = (size_t)m.tokens * VOCABULARY, sums = m.size + TOTALS;
    check(cudaMemsetAsync(m.gradients, 0, sums * sizeof(float), stream));
    launch(forward, m.tokens * VOCABULARY, stream, m);
    check(ncclAllReduce(m.logits, m.logits, logits, ncclFloat, ncclSum, comms.tensor, stream));
    launch(cross_entropy, m.tokens, stream, m);
    launch(backward, m.tokens * m.units, stream, m);
    check(ncclAllReduce(m.gradients, m.gradients, sums, ncclFloat, ncclSum, comms.data, stream));
    launch(update, m.size, stream, m, step);
}

static void print_loss(const model &m, int step, cudaStream_t stream) {
    float totals[TOTALS];
    check(cudaMemcpyAsync(totals, m.totals, sizeof totals, cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
    if (totals[NON_BYTES] > 0)
        die("this model takes bytes; pack a text file for it");
    printf("step %d loss %.4f\n", step, totals[LOSS] / totals[LABELS]);
}

static void train(riffle_loader *loader, const communicators &comms, int last_step,
                  cudaStream_t stream) {
    riffle_info at = RIFFLE_INFO_INIT;
    check(riffle_get_info(loader, &at, &err));
    const model m = create_model(at, stream);

    /* One pair of buffers is enough: the stream writes a batch only after the previous step. */
    riffle_batch batch = RIFFLE_BATCH_INIT;
    batch.id_type = RIFFLE_INT32;
    batch.rows = at.batch;
    batch.row_len = at.row_len;
    batch.ids_bytes = m.tokens * sizeof *m.inputs;
    batch.input_ids = m.inputs;
    batch.labels = m.labels;
    batch.stream = stream;
    for (int step = 1; step <= last_step; step++) {
        if (check(riffle_next(loader, &batch, &err)) == RIFFLE_END)
            break;
        queue_step(m, step, comms, stream);
        if (step % PRINT_EVERY == 0 && at.replica == 0 && at.tp_rank == 0)
            print_loss(m, step, stream);
    }
    check(cudaStreamSynchronize(stream));
    destroy_model(m);
}

int main(int argc, char **argv) {
    /* `fanout: nccl` needs this. NCCL reads it only once, so set it before the first NCCL call. */
    setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", false);
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    if (argc < 4)
        die("usage: example_cuda SETTINGS TP STEPS [KEY=VALUE...]");
    const riffle_coordinates at = find_coordinates(parse_count("TP", argv[2]));
    const int last_step = parse_count("STEPS", argv[3]);
    riffle_config *config = load_settings(argv[1], argv + 4);
    communicators comms = {};
    riffle_loader *loader = open_loader(config, at, &comms);
    riffle_config_destroy(config);

    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    train(loader, comms, last_step, stream);

    /* Close the loader first, since it uses the stream and the tensor-parallel communicator. */
    if (riffle_close(loader) != RIFFLE_OK)
        die("the loader did not close cleanly");
    check(ncclCommDestroy(comms.tensor));
    check(ncclCommDestroy(comms.data));
    check(cudaStreamDestroy(stream));
    MPI_Finalize();
    return 0;
}
