/* Writes figures as a person reads them, for the reports that are prose. Each function returns its
 * text by value, so that one printf can take several. They keep nothing. */
#ifndef RUNTIME_CLI_UNITS_H
#define RUNTIME_CLI_UNITS_H

typedef struct figure {
    char text[48];
} figure;

/* Rounded: 950, 5.1M, 15T. */
figure units_count(double count);

/* In full: 41,574,400. */
figure units_exact(long long count);

/* The same with a noun, which gets `plural` unless there is one: "1 batch", "2,000 batches". */
figure units_things(long long count, const char *singular, const char *plural);

/* 950 B, 5.1 MB. */
figure units_bytes(double bytes);

/* 40 us, 3.2 ms, 12 s, 5.5 min, 2.1 h, 14 days. */
figure units_duration(double seconds);

/* A share of 1 as a percentage: 0%, <0.1%, 2.5%, 70%. */
figure units_share(double share);

#endif
