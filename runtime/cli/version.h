/* `riffle --version`: Riffle's version, and those of the libraries that this process has loaded,
 * which a module can make differ from the build's. The main thread calls it. It keeps nothing. */
#ifndef RUNTIME_CLI_VERSION_H
#define RUNTIME_CLI_VERSION_H

#include "base/error.h"

#include <stdbool.h>

riffle_status version_print(bool as_json, riffle_error *err);

#endif
