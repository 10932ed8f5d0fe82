#include "lib/base/process-tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>

#include "lib/base/text.h"

typedef struct ProcessEntry {
    pid_t pid, parent;
    uint64_t start_time, resident_pages, activity;
    char name[16], state;
} ProcessEntry;

/* Field numbers of proc(5). */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_FIRST_COUNTER = 10, /* page faults and CPU time, including those of reaped children */
    STAT_LAST_COUNTER = 17,
    STAT_START_TIME = 22,
    STAT_RESIDENT = 24,
};

static bool entry_read(pid_t pid, ProcessEntry *entry) {
    char text[1024];
    uint64_t parent = 0, count;

    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text);
    if (size <= 0)
        return false;

    /* The name may contain any character, including parentheses. */
    const char *first = memchr(text, '(', size), *last = memrchr(text, ')', size);
    if (!first || !last || last < first)
        return false;
    *entry = (ProcessEntry){.pid = pid};
    slice_copy_to(entry->name, (Slice){first + 1, MIN((size_t)(last - first - 1), 15)});

    Slice rest = slice_skip((Slice){last, text + size - last}, 2), field;
    for (int i = STAT_STATE; i <= STAT_RESIDENT; i++) {
        slice_split(&rest, ' ', &field);
        if (i == STAT_STATE && field.size > 0)
            entry->state = field.data[0];
        if ((i == STAT_PARENT && !decimal_parse(field, &parent)) ||
            (i == STAT_START_TIME && !decimal_parse(field, &entry->start_time)))
            return false;
        if (i >= STAT_FIRST_COUNTER && i <= STAT_LAST_COUNTER && decimal_parse(field, &count))
            entry->activity += count;
    }
    entry->parent = (pid_t)parent;
    return decimal_parse(field, &entry->resident_pages);
}

int process_table_read(Buffer *entries) {
    DIR *proc = opendir("/proc");

    if (!proc)
        return -errno;
    for (struct dirent *d; (d = readdir(proc));) {
        uint64_t pid;
        ProcessEntry entry;

        if (decimal_parse(slice_of(d->d_name), &pid) && entry_read((pid_t)pid, &entry))
            buffer_append(entries, (Slice){(char *)&entry, sizeof entry});
    }
    closedir(proc);
    return entries->failed ? -ENOMEM : 0;
}

/* The pid may have been reused since it was listed: open a pidfd, then check the start time. */
static void entry_signal(const ProcessEntry *entry, int number) {
    AUTO_CLOSE int pidfd = pidfd_open(entry->pid, 0);
    ProcessEntry now;

    if (!entry_read(entry->pid, &now) || now.start_time != entry->start_time)
        return;
    if (pidfd < 0 || pidfd_send_signal(pidfd, number, NULL, 0) < 0)
        kill(entry->pid, number);
}

/* A breadth-first search that gathers the descendants at the front of the table. */
static size_t gather(Buffer *table, pid_t root, ProcessTreeSkip spare, void *userdata) {
    ProcessEntry *entries = (ProcessEntry *)table->data;
    size_t n = table->size / sizeof *entries, found = 0;

    for (size_t next = 0; next <= found; next++) {
        pid_t parent = next == 0 ? root : entries[next - 1].pid;

        for (size_t i = found; i < n; i++) {
            ProcessEntry entry = entries[i];

            if (entry.parent != parent ||
                (next == 0 && spare && spare(entry.pid, entry.name, userdata)))
                continue;
            entries[i] = entries[found];
            entries[found++] = entry;
        }
    }
    return found;
}

static bool add_children(Buffer *entries, pid_t parent) {
    AUTO_BUFFER Buffer text = {0};
    char pattern[48];
    glob_t found;

    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", (int)parent);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return false;
    for (char **path = found.gl_pathv; *path; path++) {
        AUTO_CLOSE int fd = open(*path, O_RDONLY | O_CLOEXEC);

        if (fd >= 0)
            buffer_read_fd(&text, fd, 64 * MIB);
    }
    globfree(&found);
    for (Slice rest = buffer_slice(&text), word; slice_split(&rest, ' ', &word);) {
        uint64_t pid;
        ProcessEntry entry;

        if (decimal_parse(word, &pid) && entry_read((pid_t)pid, &entry))
            buffer_append(entries, (Slice){(char *)&entry, sizeof entry});
    }
    return true;
}

/* Hundreds of keepers may stop at once, so avoid having each scan all processes of the host. */
static int read_own_tree(Buffer *entries) {
    /* The kernel may have been built without /proc/PID/task/TID/children. */
    if (!add_children(entries, getpid()))
        return process_table_read(entries);
    for (size_t i = 0; i < entries->size / sizeof(ProcessEntry); i++)
        add_children(entries, ((ProcessEntry *)entries->data)[i].pid);
    return entries->failed ? -ENOMEM : 0;
}

int process_tree_signal(int number, ProcessTreeSkip spare, void *userdata) {
    AUTO_BUFFER Buffer table = {0};
    int r = read_own_tree(&table);

    if (r < 0)
        return r;

    size_t found = gather(&table, getpid(), spare, userdata);
    for (size_t i = 0; i < found; i++)
        entry_signal((ProcessEntry *)table.data + i, number);
    return (int)found;
}

static bool entry_is_stopped(const ProcessEntry *entry) {
    bool is_stopped = true;
    char pattern[48];
    glob_t found;

    snprintf(pattern, sizeof pattern, "/proc/%d/task/*", (int)entry->pid);
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return true;
    for (char **path = found.gl_pathv; is_stopped && *path; path++) {
        uint64_t id;
        ProcessEntry thread;

        if (decimal_parse(slice_of(strrchr(*path, '/') + 1), &id) && entry_read((pid_t)id, &thread))
            is_stopped = strchr("TtZX", thread.state);
    }
    globfree(&found);
    return is_stopped;
}

bool process_tree_is_stopped(void) {
    AUTO_BUFFER Buffer table = {0};

    if (read_own_tree(&table) < 0)
        return false;
    for (size_t i = gather(&table, getpid(), NULL, NULL); i > 0; i--)
        if (!entry_is_stopped((ProcessEntry *)table.data + i - 1))
            return false;
    return true;
}

/* Reads a file of numbers in /proc/PID, and returns the one at `index`, or 0. */
static uint64_t read_number(pid_t pid, const char *name, int index) {
    char text[160];
    uint64_t number;
    Slice word;

    snprintf(text, sizeof text, "/proc/%d/%s", (int)pid, name);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text);
    Slice rest = {text, (size_t)MAX(size, 0)};

    do
        slice_split(&rest, ' ', &word);
    while (index-- > 0);
    return decimal_parse(word, &number) ? number : 0;
}

uint64_t process_tree_private_memory(pid_t root) {
    AUTO_BUFFER Buffer entries = {0};
    uint64_t pages = 0;

    add_children(&entries, root);
    for (size_t i = 0; i < entries.size / sizeof(ProcessEntry); i++) {
        ProcessEntry entry = ((ProcessEntry *)entries.data)[i];
        uint64_t shared = read_number(entry.pid, "statm", 2);

        pages += entry.resident_pages - MIN(entry.resident_pages, shared);
        add_children(&entries, entry.pid);
    }
    return pages * (uint64_t)getpagesize();
}

usec_t process_run_delay(pid_t pid) {
    return read_number(pid, "schedstat", 1) / 1000;
}

uint64_t process_table_memory_below(Buffer *table, pid_t root) {
    uint64_t pages = 0;

    for (size_t i = gather(table, root, NULL, NULL); i > 0; i--)
        pages += ((ProcessEntry *)table->data)[i - 1].resident_pages;
    return pages * (uint64_t)getpagesize();
}

uint64_t process_table_activity_below(Buffer *table, pid_t root) {
    uint64_t activity = 0;

    for (size_t i = gather(table, root, NULL, NULL); i > 0; i--)
        activity += ((ProcessEntry *)table->data)[i - 1].activity;
    return activity;
}

/* Returns the PSS: resident memory, with each page divided among the processes that share it. */
static uint64_t entry_read_share(const ProcessEntry *entry) {
    static const char label[] = "\nPss:";
    char text[1024];

    snprintf(text, sizeof text, "/proc/%d/smaps_rollup", (int)entry->pid);
    AUTO_CLOSE int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT && errno != ESRCH)
        return entry->resident_pages * (uint64_t)getpagesize();

    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';

    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) * 1024 : 0;
}

bool process_tree_exceeds(uint64_t bytes) {
    AUTO_BUFFER Buffer table = {0};
    uint64_t sum = 0;

    /* Check RSS first: PSS costs a page table walk, and never exceeds RSS. */
    if (read_own_tree(&table) < 0 || process_table_memory_below(&table, getpid()) <= bytes)
        return false;
    for (size_t i = gather(&table, getpid(), NULL, NULL); i > 0; i--)
        sum += entry_read_share((ProcessEntry *)table.data + i - 1);
    return sum > bytes;
}
