/* Users' text as a JSON string, for the stored documents and the command's reports alike. It keeps
 * nothing, so any thread may call it. The caller owns the result, and links jansson. */
#ifndef BASE_JSON_TEXT_H
#define BASE_JSON_TEXT_H

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* JSON holds only UTF-8, which a path need not be. In other text, each byte past ASCII becomes `?`.
 */
static inline json_t *json_of_text(const char *text) {
    json_t *value = json_string(text);
    char *plain = value ? NULL : strdup(text);
    if (!plain)
        return value;
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 127)
            *c = '?';
    value = json_string(plain);
    free(plain);
    return value;
}

#endif
