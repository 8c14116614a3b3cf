/* The uses of the job's seed. Each derives its key from the seed and one of these numbers, so that
 * they are unrelated to each other. Changing a number changes the stream. */
#ifndef SHUFFLE_KEYS_H
#define SHUFFLE_KEYS_H

#include "base/hash.h"

enum { KEY_ORDER = 1, KEY_MIXTURE = 2, KEY_ROTATION = 3, KEY_TRANSFORM = 4 };

#endif
