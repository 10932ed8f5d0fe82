/* The levels of a server's log messages. */
#pragma once

#include "lib/base/slice.h"

/* From 1, which is "debug", to 8, which is "emergency". */
typedef uint8_t LogLevel;

#define LOG_LEVEL_NONE 0

/* Both return LOG_LEVEL_NONE for an unknown level. log_level_read() takes a JSON value. */
LogLevel log_level_parse(Slice name);
LogLevel log_level_read(Slice value);

const char *log_level_name(LogLevel level);
