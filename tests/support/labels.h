/* Labels, by which `./dev test` chooses the C tests of each tier and of each sanitizer.
 *
 * They stand in the head of a suite or of a test, and a test also has those of its suite:
 *
 *     Test(resume, through_many_resizes, LABELS("slow threads")) {
 *
 * CMake reads them from the source. tests/register.cmake lists them, and says what each means. */
#ifndef TESTS_SUPPORT_LABELS_H
#define TESTS_SUPPORT_LABELS_H

#define LABELS(words) .description = (words)

#endif
