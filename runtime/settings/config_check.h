/* Checks what the parser of a single key cannot: that required keys are there, and that they fit
 * together. Opening calls it, on the caller's thread. It keeps nothing. */
#ifndef RUNTIME_SETTINGS_CONFIG_CHECK_H
#define RUNTIME_SETTINGS_CONFIG_CHECK_H

#include "runtime/settings/config.h"

riffle_status config_check(const riffle_config *config, riffle_error *err);

#endif
