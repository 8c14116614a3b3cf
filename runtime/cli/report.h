/* Helps a subcommand to make the JSON object that it reports, and to read it back for printing. So
 * the text and --json always show the same figures. The main thread calls it. It keeps nothing; the
 * caller owns each value that it makes. */
#ifndef RUNTIME_CLI_REPORT_H
#define RUNTIME_CLI_REPORT_H

#include <jansson.h>
#include <stdint.h>

/* As json_of_text, but null for no text. */
json_t *report_text(const char *text);

/* Null for a negative number. */
json_t *report_count(int64_t count);

double report_number(const json_t *object, const char *key);
long long report_integer(const json_t *object, const char *key);
const char *report_string(const json_t *object, const char *key);

/* Prints a name that a user or a host has chosen, with `?` for each control character, and pads it
 * to `width` characters. NULL is empty. */
void report_print_text(const char *text, int width);

/* The width of a table's first column, for the `name` of each of `rows`. */
int report_name_width(const json_t *rows);

/* A line of `title` and then `value` as JSON. */
void report_print_json(const char *title, const json_t *value);

/* A line "key: value" for each member that is a number or a text. */
void report_print_members(const json_t *object);

/* This process's largest resident size so far. */
uint64_t report_peak_memory(void);

#endif
