#include "cli/check/nginx-limits.h"

#include <inttypes.h>

#include "cli/common/subprocess.h"
#include "cli/common/units.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

/* A stream takes two of a worker's connections, and two descriptors. */
#define STREAMS_WANTED 2000
#define NGINX_DEFAULT_CONNECTIONS 512

/* Returns the value of the directive in the output of 'nginx -T', or `absent`. */
static uint64_t find_number(Slice text, const char *directive, uint64_t absent) {
    for (Slice line, code; text.size > 0;) {
        slice_split(&text, '\n', &line);
        slice_split(&line, '#', &code);

        const char *at = memmem(code.data, code.size, directive, strlen(directive));
        Slice rest = slice_skip(code, at ? at - code.data + strlen(directive) : code.size), value;
        uint64_t number;
        if (slice_split(&rest, ';', &value) && decimal_parse(slice_trim(value), &number))
            return number;
    }
    return absent;
}

static unsigned warn_if_low(const char *what, uint64_t limit, const char *remedy) {
    if (limit / 2 >= STREAMS_WANTED)
        return 0;
    log_warning("nginx's %s is %" PRIu64 ", so each of its workers holds at most %" PRIu64
                " streams; set %s in /etc/nginx/nginx.conf",
                what, limit, limit / 2, remedy);
    return 1;
}

unsigned nginx_limits_check(void) {
    AUTO_BUFFER Buffer config = {0};

    if (!subprocess_run((char *[]){"nginx", "-T", NULL}, &config))
        return 0;

    uint64_t inherited = unit_descriptor_limit("nginx.service");
    Slice text = buffer_slice(&config);
    return warn_if_low("worker_connections",
                       find_number(text, "worker_connections", NGINX_DEFAULT_CONNECTIONS),
                       "'worker_connections 16384;'") +
           warn_if_low("limit on descriptors", find_number(text, "worker_rlimit_nofile", inherited),
                       "'worker_rlimit_nofile 16384;'");
}
