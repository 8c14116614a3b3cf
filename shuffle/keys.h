/* How every key of the stream follows from the seed. Changing anything here changes the stream. */
#ifndef SHUFFLE_KEYS_H
#define SHUFFLE_KEYS_H

#include "base/hash.h"

/* Keeps the seed's uses apart. */
enum { KEY_ORDER = 1, KEY_MIXTURE = 2, KEY_ROTATION = 3, KEY_TRANSFORM = 4 };

#endif
