#include "lib/control/pool-status.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/base/path.h"
#include "lib/base/process-tree.h"
#include "lib/base/strv.h"

/* The pool only lists its keepers' pids, and leaves the slow scan of /proc to us. */
static void add_memory(json_object *server, Buffer *processes) {
    uint64_t bytes = 0;

    JTREE_FOREACH(keeper, jtree_member(server, "keepers", json_type_array))
        bytes += process_table_memory_below(processes, json_object_get_int(keeper));
    json_object_object_del(server, "keepers");
    jtree_put_int(server, "memoryBytes", (int64_t)bytes);
}

static json_object *ask_pool(const ControlTarget *target, Buffer *processes) {
    AUTO_JTREE json_object *request = control_request("status");
    json_object *pool = NULL;
    char problem[128];
    int r = control_ask(target, request, &pool);

    if (r < 0) {
        pool = json_object_new_object();
        snprintf(problem, sizeof problem, "it does not answer: %s", control_explain(r));
        jtree_put_text(pool, "problem", slice_of(problem));
    }
    jtree_put_text(pool, "name", slice_of(target->name));
    JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array))
        add_memory(server, processes);
    return pool;
}

json_object *pool_status_collect(const char *runtime, const char *dir, usec_t timeout) {
    AUTO_FREE char *path = path_join(runtime, dir);
    AUTO_BUFFER Buffer processes = {0};
    AUTO_STRV char **names = NULL;
    int r = path ? path_list_dir(path, SOCKET_SUFFIX, &names) : -ENOMEM;

    if (r < 0) {
        errno = -r;
        return NULL;
    }

    json_object *pools = json_object_new_array();
    process_table_read(&processes);
    for (char **name = names; name && *name; name++)
        jtree_append(
            pools, ask_pool(&(ControlTarget){runtime, dir, *name, .timeout = timeout}, &processes));
    return pools;
}

int64_t pool_status_count_errors(json_object *server) {
    json_object *errors = jtree_member(server, "errors", json_type_object);
    int64_t sum = 0;

    if (!errors)
        return 0;
    json_object_iter cause;
    json_object_object_foreachC(errors, cause) {
        sum += json_object_get_int64(cause.val);
    }
    return sum;
}

const char *format_size(int64_t bytes, ShortText *storage) {
    double mib = (double)bytes / MIB;

    if (mib >= 1024)
        snprintf(storage->text, sizeof storage->text, "%.1f GiB", mib / 1024);
    else
        snprintf(storage->text, sizeof storage->text, mib > 0 && mib < 10 ? "%.1f MiB" : "%.0f MiB",
                 mib);
    return storage->text;
}

void pool_status_write_room(Buffer *out, json_object *pool) {
    int64_t max = jtree_get_int(pool, "maxProcesses"), used = jtree_get_int(pool, "processes");
    ShortText available, total;

    if (max > 0)
        buffer_printf(out, "%" PRId64 " of %" PRId64 " processes", MAX(max - used, 0), max);
    if (jtree_get_int(pool, "memoryTotalBytes") > 0)
        buffer_printf(out, ", and %s of %s of memory",
                      format_size(jtree_get_int(pool, "memoryAvailableBytes"), &available),
                      format_size(jtree_get_int(pool, "memoryTotalBytes"), &total));
}

const char *format_age(double seconds, ShortText *storage) {
    static const struct {
        char letter;
        int seconds;
    } units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};
    size_t i = 0;

    while (i + 1 < ELEMENTSOF(units) && seconds < 2 * units[i].seconds)
        i++;
    snprintf(storage->text, sizeof storage->text, "%d%c", (int)(seconds / units[i].seconds),
             units[i].letter);
    return storage->text;
}
