#include "lib/mcp/log-level.h"

#include "lib/json/json-text.h"

static const char *const names[] = {
    NULL, "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency",
};

LogLevel log_level_parse(Slice name) {
    for (size_t level = 1; level < ELEMENTSOF(names); level++)
        if (slice_is(name, names[level]))
            return (LogLevel)level;
    return LOG_LEVEL_NONE;
}

LogLevel log_level_read(Slice value) {
    char storage[16];

    return log_level_parse(jtext_string_content(value, storage, sizeof storage));
}

const char *log_level_name(LogLevel level) {
    return names[level];
}
