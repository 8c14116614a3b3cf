#include "model.h"

#include "job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

layer layer_part(int number, int part, int parts) {
    const int is_block = number != EMBEDDING && number != HEAD;
    const int units = is_block ? HIDDEN : VOCABULARY, unit_size = is_block ? 2 * WIDTH : WIDTH;
    const int first = units * part / parts, count = units * (part + 1) / parts - first;
    return (layer){number, first, count, first * unit_size, count * unit_size, NULL, NULL};
}

/* A pseudo-random number from -1 to 1, by SplitMix64. */
static double random_weight(uint64_t key) {
    key = (key + 1) * 0x9e3779b97f4a7c15;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return (double)(key >> 11) * 0x1p-52 - 1;
}

void layer_create(layer *self) {
    self->weights = allocate(self->size, sizeof(double));
    self->gradients = allocate(self->size, sizeof(double));
    for (int i = 0; i < self->size; i++)
        self->weights[i] =
            0.25 * random_weight((uint64_t)(self->offset + i) * LAYERS + self->number);
}

void layer_destroy(layer *self) {
    free(self->weights);
    free(self->gradients);
}

static double *vector(double *vectors, int index) {
    return vectors + (size_t)index * WIDTH;
}

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < WIDTH; i++)
        sum += a[i] * b[i];
    return sum;
}

static void add_scaled(double *to, double factor, const double *from) {
    for (int i = 0; i < WIDTH; i++)
        to[i] += factor * from[i];
}

/* Only a block's first part carries the residual, so that the sum of the parts has it once. */
static void start_from_residual(const layer *self, const double *from, double *to) {
    for (int i = 0; i < WIDTH; i++)
        to[i] = self->first_unit == 0 && self->units > 0 ? from[i] : 0;
}

static void block_forward(const layer *self, const double *input, double *output) {
    start_from_residual(self, input, output);
    for (int unit = 0; unit < self->units; unit++) {
        const double activation = dot(vector(self->weights, 2 * unit), input);
        if (activation > 0)
            add_scaled(output, activation, vector(self->weights, 2 * unit + 1));
    }
}

static void block_backward(const layer *self, const double *input, double *error) {
    double output_error[WIDTH];
    memcpy(output_error, error, sizeof output_error);
    start_from_residual(self, output_error, error);
    for (int unit = 0; unit < self->units; unit++) {
        const double *in = vector(self->weights, 2 * unit), *out = in + WIDTH;
        const double activation = dot(in, input);
        if (activation <= 0)
            continue;
        const double hidden_gradient = dot(out, output_error);
        add_scaled(vector(self->gradients, 2 * unit), hidden_gradient, input);
        add_scaled(vector(self->gradients, 2 * unit + 1), activation, output_error);
        add_scaled(error, hidden_gradient, in);
    }
}

static void predict(const layer *head, const double *input, double probabilities[VOCABULARY]) {
    double top = -INFINITY, sum = 0;
    for (int byte = 0; byte < VOCABULARY; byte++) {
        probabilities[byte] = dot(vector(head->weights, byte), input);
        top = probabilities[byte] > top ? probabilities[byte] : top;
    }
    for (int byte = 0; byte < VOCABULARY; byte++)
        sum += probabilities[byte] = exp(probabilities[byte] - top);
    for (int byte = 0; byte < VOCABULARY; byte++)
        probabilities[byte] /= sum;
}

static double head_loss(const layer *self, const double *input, int32_t label) {
    if (label == RIFFLE_IGNORE_LABEL)
        return 0;
    double probabilities[VOCABULARY];
    predict(self, input, probabilities);
    return -log(probabilities[label]);
}

static void head_backward(const layer *self, const double *input, int32_t label, double *error) {
    memset(error, 0, WIDTH * sizeof *error);
    if (label == RIFFLE_IGNORE_LABEL)
        return;
    double probabilities[VOCABULARY];
    predict(self, input, probabilities);
    probabilities[label] -= 1;
    for (int byte = 0; byte < VOCABULARY; byte++) {
        add_scaled(vector(self->gradients, byte), probabilities[byte], input);
        add_scaled(error, probabilities[byte], vector(self->weights, byte));
    }
}

void layer_forward(const layer *self, micro_batch *batch) {
    const int n = self->number;
    for (int t = 0; t < batch->tokens; t++)
        if (n == EMBEDDING)
            memcpy(vector(batch->outputs[n], t), vector(self->weights, batch->inputs[t]),
                   WIDTH * sizeof(double));
        else if (n == HEAD)
            batch->loss += head_loss(self, vector(batch->outputs[n - 1], t), batch->labels[t]);
        else
            block_forward(self, vector(batch->outputs[n - 1], t), vector(batch->outputs[n], t));
}

void layer_backward(const layer *self, micro_batch *batch) {
    const int n = self->number;
    for (int t = 0; t < batch->tokens; t++) {
        double *error = vector(batch->errors, t);
        if (n == EMBEDDING)
            add_scaled(vector(self->gradients, batch->inputs[t]), 1, error);
        else if (n == HEAD)
            head_backward(self, vector(batch->outputs[n - 1], t), batch->labels[t], error);
        else
            block_backward(self, vector(batch->outputs[n - 1], t), error);
    }
}
