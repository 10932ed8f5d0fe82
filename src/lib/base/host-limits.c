#include "lib/base/host-limits.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "lib/base/buffer.h"
#include "lib/base/text.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/* The names of a cgroup's files, and of two lines in its memory.stat. */
typedef struct MemoryFiles {
    const char *max, *high, *used, *inactive_cache, *active_cache;
} MemoryFiles;

static const MemoryFiles unified = {"memory.max", "memory.high", "memory.current", "inactive_file",
                                    "active_file"},
                         legacy = {"memory.limit_in_bytes", NULL, "memory.usage_in_bytes",
                                   "total_inactive_file", "total_active_file"};

/* Leaves `text` empty if the file cannot be read. */
static Slice read_file(Slice dir, const char *name, Buffer *text) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%.*s/%s", SLICE_ARGS(dir), name);
    buffer_reset(text);

    AUTO_CLOSE int fd = open(buffer_string(&path), O_RDONLY | O_CLOEXEC);
    if (fd >= 0)
        buffer_read_fd(text, fd, 64 * KIB);
    return buffer_slice(text);
}

/* Returns UINT64_MAX for "max", and for a file that is not there. */
static uint64_t read_number(Slice dir, const char *name) {
    AUTO_BUFFER Buffer text = {0};
    uint64_t number;

    return name && decimal_parse(slice_trim(read_file(dir, name, &text)), &number) ? number
                                                                                   : UINT64_MAX;
}

/* Finds a line of the form "KEY NUMBER [UNIT]". */
static uint64_t find_number(Slice lines, const char *key, uint64_t otherwise) {
    uint64_t number;

    for (Slice line, word; lines.size > 0;) {
        slice_split(&lines, '\n', &line);
        slice_split(&line, ' ', &word);
        if (!slice_is(word, key))
            continue;
        line = slice_trim(line);
        slice_split(&line, ' ', &word);
        return decimal_parse(word, &number) ? number : otherwise;
    }
    return otherwise;
}

/* Writes the directory of our cgroup for the controller. Returns true if that is cgroup v1. */
static bool find_cgroup(const char *controller, Buffer *dir) {
    AUTO_BUFFER Buffer text = {0};

    for (Slice lines = read_file(SLICE("/proc/self"), "cgroup", &text), path, names;
         slice_split(&lines, '\n', &path);) {
        slice_split(&path, ':', &names);
        slice_split(&path, ':', &names);
        if (names.size > 0 && !slice_is(names, controller))
            continue;
        buffer_reset(dir);
        buffer_printf(dir, CGROUP_ROOT "%s%.*s%.*s", names.size > 0 ? "/" : "", SLICE_ARGS(names),
                      SLICE_ARGS(slice_is(path, "/") ? SLICE("") : path));
        if (names.size > 0)
            return true;
    }
    return false;
}

/* In a container, the root of the hierarchy has limits too. Returns nothing above that. */
static Slice parent_of(Slice dir) {
    if (dir.size <= strlen(CGROUP_ROOT))
        return SLICE_NONE;
    return slice_head(dir, (size_t)((const char *)memrchr(dir.data, '/', dir.size) - dir.data));
}

static void apply_cgroup(HostMemory *m, Slice dir, const MemoryFiles *files, uint64_t of_host) {
    uint64_t max = read_number(dir, files->max), high = read_number(dir, files->high);
    uint64_t limit = MIN(max, high);
    AUTO_BUFFER Buffer text = {0};

    if (limit >= of_host)
        return;

    Slice stat = read_file(dir, "memory.stat", &text);
    uint64_t used = read_number(dir, files->used),
             cache = find_number(stat, files->inactive_cache, 0) +
                     find_number(stat, files->active_cache, 0);
    used = used == UINT64_MAX ? 0 : used - MIN(used, cache);
    m->total = MIN(m->total, limit);
    m->available = MIN(m->available, limit - MIN(limit, used));
}

HostMemory host_memory_read(void) {
    AUTO_BUFFER Buffer text = {0}, cgroup = {0};
    Slice info = read_file(SLICE("/proc"), "meminfo", &text);
    uint64_t total = find_number(info, "MemTotal:", 0) * KIB ?: UINT64_MAX;
    HostMemory m = {
        total, total == UINT64_MAX ? total : find_number(info, "MemAvailable:", total / KIB) * KIB};
    const MemoryFiles *files = find_cgroup("memory", &cgroup) ? &legacy : &unified;

    for (Slice dir = buffer_slice(&cgroup); dir.size > 0; dir = parent_of(dir))
        apply_cgroup(&m, dir, files, total);
    return m;
}

static uint64_t soft_limit(int resource) {
    struct rlimit limit;

    return getrlimit(resource, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX
                                                                              : limit.rlim_cur;
}

uint64_t host_tasks_max(void) {
    uint64_t of_kernel = read_number(SLICE("/proc/sys/kernel"), "pid_max"),
             of_user = soft_limit(RLIMIT_NPROC), max = MIN(of_kernel, of_user);
    AUTO_BUFFER Buffer cgroup = {0};

    find_cgroup("pids", &cgroup);
    for (Slice dir = buffer_slice(&cgroup); dir.size > 0; dir = parent_of(dir)) {
        uint64_t of_cgroup = read_number(dir, "pids.max");

        max = MIN(max, of_cgroup);
    }
    return max;
}

uint64_t host_descriptors_max(void) {
    return soft_limit(RLIMIT_NOFILE);
}

unsigned host_count_cpus(void) {
    cpu_set_t cpus;

    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}
