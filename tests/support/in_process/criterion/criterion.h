/* The few macros of Criterion that the tests use, for builds in which Criterion cannot run.
 *
 * Its sandbox maps memory where ThreadSanitizer forbids it, and starts its program anew, which
 * an emulator does not follow. With this header in its place, a test runs in the process that
 * CTest starts. */
#ifndef TESTS_IN_PROCESS_CRITERION_H
#define TESTS_IN_PROCESS_CRITERION_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct fixture {
    const char *name, *description;
    void (*body)(void), (*init)(void), (*fini)(void);
} fixture;

/* A suite has no body, and its name ends in a slash. */
void fixture_register(fixture entry);

#define REGISTER(id, ...)                                                                          \
    __attribute__((constructor)) static void register_##id(void) {                                 \
        fixture_register((fixture){__VA_ARGS__});                                                  \
    }
#define TestSuite(suite, ...) REGISTER(suite, .name = #suite "/", __VA_ARGS__) struct fixture
#define Test(suite, test, ...)                                                                     \
    static void suite##_##test(void);                                                              \
    REGISTER(suite##_##test, .name = #suite "/" #test, .body = suite##_##test, __VA_ARGS__)        \
    static void suite##_##test(void)

#define cr_assert(condition, ...)                                                                  \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition);                    \
            fprintf(stderr, " " __VA_ARGS__);                                                      \
            _Exit(1);                                                                              \
        }                                                                                          \
    } while (0)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)
#define cr_expect_eq cr_assert_eq
#define cr_assert_neq(a, b, ...) cr_assert((a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) cr_assert((a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) cr_assert((a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) cr_assert((a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) cr_assert((a) >= (b), __VA_ARGS__)
#define cr_assert_float_eq(a, b, error, ...)                                                       \
    cr_assert((a) - (b) <= (error) && (b) - (a) <= (error), __VA_ARGS__)
#define cr_assert_null(a, ...) cr_assert(!(a), __VA_ARGS__)
#define cr_assert_not_null(a, ...) cr_assert(a, __VA_ARGS__)
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_expect_str_eq cr_assert_str_eq
#define cr_assert_str_empty(a, ...) cr_assert(!*(a), __VA_ARGS__)
#define cr_assert_arr_eq(a, b, bytes, ...) cr_assert(memcmp(a, b, bytes) == 0, __VA_ARGS__)

/* CTest recognises a skipped test by this text, which Criterion prints. */
#define cr_skip_test(...) (printf(__VA_ARGS__), puts("; Tested: 0 "), exit(0))

#endif
