/* The kernels of a next-byte model with one hidden layer: logits = embedding[input] x head.
 *
 * A tensor-parallel rank holds some of the hidden units, and the group's logits add up. A unit's
 * weights are its column of the embedding, and then its row of the head. */
#ifndef PARALLEL_CUDA_KERNELS_H
#define PARALLEL_CUDA_KERNELS_H

#include <riffle.h>

constexpr int VOCABULARY = 256, HIDDEN = 48, UNIT_SIZE = 2 * VOCABULARY;

/* Indexes of a step's totals. The totals follow the gradients in memory, so that one all-reduce
 * sums both. */
enum { LOSS, LABELS, NON_BYTES, TOTALS };

/* One rank's part of the model; all arrays are in GPU memory. */
struct model {
    int first_unit, units, size, tokens;
    float *weights, *gradients, *mean, *mean_square; /* [size] */
    float *totals;                                   /* [TOTALS] */
    int32_t *inputs, *labels;                        /* [tokens] */
    float *logits;                                   /* [tokens][VOCABULARY] */
};

static __device__ int thread_number() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ bool is_byte(int32_t id) {
    return id >= 0 && id < VOCABULARY;
}

/* A thread for each weight. Its value does not depend on how the model is split. */
static __global__ void initialize(model m) {
    const int i = thread_number();
    if (i >= m.size)
        return;
    uint32_t key = (uint32_t)(m.first_unit * UNIT_SIZE + i + 1) * 0x9e3779b9u;
    key = (key ^ key >> 16) * 0x85ebca6bu;
    key = (key ^ key >> 13) * 0xc2b2ae35u;
    m.weights[i] = ((float)(key >> 8) / (1 << 23) - 1) / 4;
    m.mean[i] = m.mean_square[i] = 0;
}

/* A thread for each logit. */
static __global__ void forward(model m) {
    const int token = thread_number() / VOCABULARY, byte = thread_number() % VOCABULARY;
    if (token >= m.tokens)
        return;
    const int32_t input = m.inputs[token];
    float sum = 0;
    for (int unit = 0; unit < m.units && is_byte(input); unit++)
        sum +=
            m.weights[unit * UNIT_SIZE + input] * m.weights[unit * UNIT_SIZE + VOCABULARY + byte];
    m.logits[thread_number()] = sum;
}

/* A thread for each token. Replaces its logits with the loss's gradient for them. */
static __global__ void cross_entropy(model m) {
    const int token = thread_number();
    if (token >= m.tokens || m.labels[token] == RIFFLE_IGNORE_LABEL)
        return;
    const int32_t label = m.labels[token];
    if (!is_byte(m.inputs[token]) || !is_byte(label)) {
        atomicAdd(&m.totals[NON_BYTES], 1.0f);
        return;
    }
    float *logits = m.logits + token * VOCABULARY, top = logits[0], sum = 0;
    for (int byte = 1; byte < VOCABULARY; byte++)
        top = fmaxf(top, logits[byte]);
    for (int byte = 0; byte < VOCABULARY; byte++)
        sum += expf(logits[byte] - top);
    atomicAdd(&m.totals[LOSS], logf(sum) + top - logits[label]);
    atomicAdd(&m.totals[LABELS], 1.0f);
    for (int byte = 0; byte < VOCABULARY; byte++)
        logits[byte] = expf(logits[byte] - top) / sum - (byte == label ? 1.0f : 0.0f);
}

/* A thread for each token and unit. */
static __global__ void backward(model m) {
    const int token = thread_number() / m.units, unit = thread_number() % m.units;
    if (token >= m.tokens || !is_byte(m.inputs[token]) || !is_byte(m.labels[token]))
        return;
    const int embedding = unit * UNIT_SIZE + m.inputs[token], head = unit * UNIT_SIZE + VOCABULARY;
    const float *errors = m.logits + token * VOCABULARY;
    float hidden_gradient = 0;
    for (int byte = 0; byte < VOCABULARY; byte++) {
        hidden_gradient += errors[byte] * m.weights[head + byte];
        atomicAdd(&m.gradients[head + byte], errors[byte] * m.weights[embedding]);
    }
    atomicAdd(&m.gradients[embedding], hidden_gradient);
}

/* A thread for each weight. Adam, with `step` counted from 1. */
static __global__ void update(model m, int step) {
    const int i = thread_number();
    if (i >= m.size || m.totals[LABELS] == 0)
        return;
    const float gradient = m.gradients[i] / m.totals[LABELS];
    m.mean[i] = 0.9f * m.mean[i] + 0.1f * gradient;
    m.mean_square[i] = 0.99f * m.mean_square[i] + 0.01f * gradient * gradient;
    const float mean = m.mean[i] / (1 - powf(0.9f, (float)step));
    const float mean_square = m.mean_square[i] / (1 - powf(0.99f, (float)step));
    m.weights[i] -= 0.01f * mean / (sqrtf(mean_square) + 1e-6f);
}

#endif
