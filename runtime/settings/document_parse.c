#include "runtime/settings/document.h"

#include <string.h>

/* libyaml's time grows with the square of the depth, and of the number of anchors. */
enum { NESTING_MAX = 32, ANCHORS_MAX = 1000 };

static riffle_status refuse_at(const document *self, size_t line, const char *problem,
                               riffle_error *err) {
    if (!self->file)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "%s", problem);
    return FAIL(err, RIFFLE_ERR_SETTINGS, "%s:%zu: %s", self->file, line + 1, problem);
}

/* Whether a line of the text, counted from 0, has these bytes. */
static bool line_has(const yaml_parser_t *parser, size_t line, const char *bytes) {
    const unsigned char *at = parser->input.string.start, *end = parser->input.string.end;
    while (line > 0 && at < end)
        line -= *at++ == '\n';
    const unsigned char *found = memmem(at, (size_t)(end - at), bytes, strlen(bytes));
    return found && !memchr(at, '\n', (size_t)(found - at));
}

static riffle_status refuse_syntax(const document *self, const yaml_parser_t *parser,
                                   riffle_error *err) {
    if (parser->error == YAML_MEMORY_ERROR)
        return FAIL_MEMORY(err);
    if (parser->error == YAML_READER_ERROR)
        return FAIL(err, RIFFLE_ERR_SETTINGS, "%s: %s at byte %zu; settings are YAML text in UTF-8",
                    self->file ? self->file : "value", parser->problem, parser->problem_offset);
    refuse_at(self, parser->problem_mark.line, "not valid YAML: ", err);
    error_append(err, "%s", parser->problem);
    if (parser->context && self->file)
        error_append(err, " (%s, from line %zu)", parser->context, parser->context_mark.line + 1);
    const size_t line = parser->problem_mark.line;
    if (line_has(parser, line, " *") || line_has(parser, line, "[*"))
        error_append(err, "; put a glob that begins with * in quotes");
    else if (line_has(parser, line, "\t"))
        error_append(err, "; indent with spaces, not tabs");
    else if (line_has(parser, line, "\\ud"))
        error_append(err, "; write the character itself, as json.dump does with ensure_ascii off");
    else if (memmem(parser->input.string.start,
                    (size_t)(parser->input.string.end - parser->input.string.start), "\xc2\xa0", 2))
        error_append(err, "; the text holds a no-break space, which is no space to YAML");
    return RIFFLE_ERR_SETTINGS;
}

typedef struct event_counts {
    int depth, anchors, documents;
} event_counts;

static const char *count_event(event_counts *seen, const yaml_event_t *event) {
    const bool is_root = seen->depth == 0;
    if (event->type == YAML_SEQUENCE_START_EVENT || event->type == YAML_MAPPING_START_EVENT) {
        seen->depth++;
        seen->documents += is_root;
        seen->anchors +=
            (event->type == YAML_MAPPING_START_EVENT ? event->data.mapping_start.anchor
                                                     : event->data.sequence_start.anchor) != NULL;
    } else if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT) {
        seen->depth--;
    } else if (event->type == YAML_SCALAR_EVENT) {
        seen->documents += is_root && event->data.scalar.length > 0;
        seen->anchors += event->data.scalar.anchor != NULL;
        if (memchr(event->data.scalar.value, '\0', event->data.scalar.length))
            return "a value holds a NUL character";
    }
    return seen->depth > NESTING_MAX     ? "nested more than 32 deep"
           : seen->anchors > ANCHORS_MAX ? "more than 1000 anchors"
           : seen->documents > 1         ? "a second YAML document begins; remove the `---`"
                                         : NULL;
}

static riffle_status check_shape(document *self, yaml_parser_t *parser, riffle_error *err) {
    event_counts seen = {0};
    for (bool ended = false; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return refuse_syntax(self, parser, err);
        const char *problem = count_event(&seen, &event);
        const size_t line = event.start_mark.line;
        ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
        if (problem)
            return refuse_at(self, line, problem, err);
    }
    return RIFFLE_OK;
}

static riffle_status load(document *self, yaml_parser_t *parser, riffle_error *err) {
    return yaml_parser_load(parser, &self->yaml) ? RIFFLE_OK : refuse_syntax(self, parser, err);
}

static riffle_status run_pass(document *self, const char *text, size_t bytes,
                              riffle_status (*pass)(document *, yaml_parser_t *, riffle_error *),
                              riffle_error *err) {
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return FAIL_MEMORY(err);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, bytes);
    const riffle_status status = pass(self, &parser, err);
    yaml_parser_delete(&parser);
    return status;
}

riffle_status document_parse(document *self, const char *text, size_t bytes, const char *file,
                             const char *base, riffle_error *err) {
    *self = (document){.file = file, .base = base, .budget = 4 * SETTINGS_BYTES_MAX};
    TRY(run_pass(self, text, bytes, check_shape, err));
    return run_pass(self, text, bytes, load, err);
}

riffle_status document_of_text(document *self, const char *text, const char *base,
                               riffle_error *err) {
    *self = (document){.base = base, .budget = SETTINGS_BYTES_MAX};
    if (!yaml_document_initialize(&self->yaml, NULL, NULL, NULL, 1, 1))
        return FAIL_MEMORY(err);
    /* An empty value is more likely an unset shell variable than a wish for the default. */
    const yaml_scalar_style_t style =
        *text ? YAML_PLAIN_SCALAR_STYLE : YAML_SINGLE_QUOTED_SCALAR_STYLE;
    if (yaml_document_add_scalar(&self->yaml, NULL, (const yaml_char_t *)text, -1, style))
        return RIFFLE_OK;
    yaml_document_delete(&self->yaml);
    return FAIL(err, RIFFLE_ERR_SETTINGS, "the value is not UTF-8 text");
}
