#include <signal.h>

#include "../unit/fake-clock.h"
#include "lib/base/daemon.h"
#include "lib/base/host-limits.h"
#include "lib/base/listener.h"
#include "lib/base/process-tree.h"
#include "world.h"

#define WIRES_MAX 4096
#define FIRST_FD 1000000

static struct World {
    bool in_daemon, exited, failed_allocation;
    unsigned allocations_left, n_wires;
    List tasks;
    ListenerAccept accept;
    void *daemon;
    Slice input;
    sd_event_signal_handler_t handlers[NSIG];
} world;

static Wire wires[WIRES_MAX];

/* Allocations fail only in the daemon's code. */
#define IN_DAEMON(statement) \
    do { \
        world.in_daemon = true; \
        statement; \
        world.in_daemon = false; \
    } while (0)

unsigned pick(unsigned bound) {
    return has_input() ? (uint8_t)slice_take(&world.input, 1).data[0] % bound : 0;
}

bool has_input(void) {
    return world.input.size > 0;
}

int find_mark(Slice message, const char *key) {
    const char *at = message.data ? memmem(message.data, message.size, key, strlen(key)) : NULL;

    return at ? (int)strtol(at + strlen(key), NULL, 10) : -1;
}

void world_reset(Slice input) {
    while (world.n_wires > 0) {
        Wire *wire = &wires[--world.n_wires];

        assert(!wire->channel);
        buffer_clear(&wire->to_daemon);
        buffer_clear(&wire->from_daemon);
    }
    world = (struct World){.input = input};
    list_init(&world.tasks);
}

/* The C library, through the linker's --wrap. */

void world_fail_allocation(unsigned nth) {
    world.allocations_left = nth;
}

bool world_has_failed_allocation(void) {
    return world.failed_allocation;
}

void world_run_aside(void (*run)(void *argument), void *argument) {
    bool was_in_daemon = world.in_daemon;

    world.in_daemon = false;
    run(argument);
    world.in_daemon = was_in_daemon;
}

static bool allocation_fails(void) {
    bool fails = world.in_daemon && world.allocations_left > 0 && --world.allocations_left == 0;

    world.failed_allocation |= fails;
    return fails;
}

WRAP(void *, malloc, (size_t size)) {
    return allocation_fails() ? NULL : __real_malloc(size);
}

WRAP(void *, calloc, (size_t n, size_t size)) {
    return allocation_fails() ? NULL : __real_calloc(n, size);
}

WRAP(void *, realloc, (void *old, size_t size)) {
    return allocation_fails() ? NULL : __real_realloc(old, size);
}

WRAP(char *, strdup, (const char *text)) {
    return allocation_fails() ? NULL : __real_strdup(text);
}

WRAP(char *, strndup, (const char *text, size_t size)) {
    return allocation_fails() ? NULL : __real_strndup(text, size);
}

void world_pass_time(usec_t duration, void (*after_each_alarm)(void)) {
    usec_t end = clock_now() + duration;

    for (bool rang = true; rang && !world.exited;) {
        IN_DAEMON(rang = fake_clock_advance(end));
        if (rang)
            after_each_alarm();
    }
}

/* The loop, and the daemon around it. */

void task_init(Task *task, void (*run)(Task *task)) {
    list_init(&task->node);
    task->run = run;
}

void task_run_this_turn(Task *task) {
    if (!list_linked(&task->node))
        list_append(&world.tasks, &task->node);
}

void task_run_next_turn(Task *task) {
    task_run_this_turn(task);
}

void task_cancel(Task *task) {
    list_remove(&task->node);
}

/* Only wires ever become ready. */
void watch_init(Watch *w, void (*run)(Task *task)) {
    *w = (Watch){.fd = -1};
}

int watch_open(Watch *w, int fd, uint32_t wanted) {
    w->fd = fd;
    return 0;
}

void watch_close(Watch *w) {
    fd_close(&w->fd);
}

static void wire_deliver(Wire *wire) {
    AUTO_BUFFER Buffer bytes = wire->to_daemon;

    wire->to_daemon = (Buffer){0};
    if (bytes.size > 0)
        wire->channel->ops->received(wire->channel, buffer_slice(&bytes));
}

static bool wire_wake(Wire *wire) {
    Channel *c = wire->channel;

    if (!c || c->paused || (wire->to_daemon.size == 0 && !wire->hung_up))
        return false;
    if (wire->to_daemon.size > 0) {
        IN_DAEMON(wire_deliver(wire));
    } else {
        channel_close(c);
        IN_DAEMON(c->ops->closed(c, 0));
    }
    return true;
}

void world_run_tasks(void) {
    for (unsigned turns = 0, woke = true; woke; turns++) {
        woke = false;
        for (unsigned i = 0; i < world.n_wires; i++)
            woke |= wire_wake(&wires[i]);
        for (Task *task; (task = LIST_FIRST(&world.tasks, Task, node)); woke = true) {
            /* The daemon must come to rest. */
            assert(turns++ < 100000);
            list_remove(&task->node);
            IN_DAEMON(task->run(task));
        }
    }
}

sd_event *loop_event(void) {
    return NULL;
}

void loop_note_change(void) {
}

void loop_close(void) {
    bool alarms_are_cleared = fake_clock_stop();

    assert(list_empty(&world.tasks) && alarms_are_cleared);
}

void loop_exit(int status) {
    world.exited = true;
}

bool world_has_exited(void) {
    return world.exited;
}

int loop_on_signal(int number, sd_event_signal_handler_t handler, void *userdata) {
    world.handlers[number] = handler;
    return 0;
}

void world_signal(int number) {
    IN_DAEMON(world.handlers[number](NULL, NULL, world.daemon));
}

int daemon_open(sd_event_signal_handler_t stop, void *userdata) {
    world.daemon = userdata;
    fake_clock_start();
    return loop_on_signal(SIGTERM, stop, userdata);
}

int daemon_run(DaemonDescribe describe, void *userdata) {
    play(userdata);
    return 0;
}

void daemon_report_stopping(void) {
}

bool daemon_is_outdated(void) {
    return false;
}

int listener_new(ListenerAccept accepted, void *userdata, Listener **listener) {
    world.accept = accepted;
    return 0;
}

void listener_free(Listener **listener) {
}

void world_connect_front(int fd) {
    world.accept(fd, SOCKET_SERVICE, world.daemon);
}

int process_tree_signal(int number, ProcessTreeSkip spare, void *userdata) {
    return 0;
}

uint64_t process_tree_private_memory(pid_t root) {
    return 0;
}

usec_t process_run_delay(pid_t pid) {
    return 0;
}

int process_table_read(Buffer *table) {
    return -1;
}

uint64_t process_table_memory_below(Buffer *table, pid_t root) {
    return 0;
}

uint64_t process_table_activity_below(Buffer *table, pid_t root) {
    return 0;
}

/* An input must do the same on any host. */

HostMemory host_memory_read(void) {
    return (HostMemory){.total = 8192ULL * MIB, .available = 4096ULL * MIB};
}

uint64_t host_tasks_max(void) {
    return 32768;
}

uint64_t host_descriptors_max(void) {
    return 65536;
}

unsigned host_count_cpus(void) {
    return 2;
}

/* Channels. */

int wire_new(Wire **wire) {
    if (world.n_wires == WIRES_MAX)
        return -1;
    *wire = &wires[world.n_wires];
    **wire = (Wire){0};
    return FIRST_FD + (int)world.n_wires++;
}

void wire_send(Wire *wire, Queue *q) {
    for (struct iovec part; queue_fill_iovec(q, &part, 1) > 0; queue_consume(q, part.iov_len))
        buffer_append(&wire->to_daemon, (Slice){part.iov_base, part.iov_len});
}

void wire_send_frame(Wire *wire, LinkHeader header, Slice payload) {
    Queue q = {0};

    link_write(&q, header, payload);
    wire_send(wire, &q);
}

static Wire *wire_of(const Channel *c) {
    return &wires[c->watch.fd - FIRST_FD];
}

static void channel_write(void *channel) {
    Channel *c = channel;
    struct iovec part;

    while (!c->output.failed && queue_fill_iovec(&c->output, &part, 1) > 0) {
        buffer_append(&wire_of(c)->from_daemon, (Slice){part.iov_base, part.iov_len});
        queue_consume(&c->output, part.iov_len);
    }
}

static void channel_on_flush(Task *task) {
    Channel *c = CONTAINER_OF(task, Channel, flush);

    world_run_aside(channel_write, c);
    if (c->output.failed) {
        channel_close(c);
        c->ops->closed(c, -1);
    } else if (c->ops->flushed)
        c->ops->flushed(c);
}

void channel_init(Channel *c, const ChannelOps *ops) {
    *c = (Channel){.ops = ops, .watch.fd = -1};
    task_init(&c->flush, channel_on_flush);
}

int channel_open(Channel *c, int fd) {
    c->watch.fd = fd;
    wire_of(c)->channel = c;
    channel_flush(c);
    return 0;
}

void channel_flush(Channel *c) {
    if (channel_is_open(c) && (c->output.size > 0 || c->output.failed))
        task_run_this_turn(&c->flush);
}

void channel_pause(Channel *c, bool paused) {
    c->paused = paused;
}

void channel_drain(Channel *c) {
    if (channel_is_open(c))
        wire_deliver(wire_of(c));
}

void channel_close(Channel *c) {
    if (channel_is_open(c)) {
        world_run_aside(channel_write, c);
        wire_of(c)->channel = NULL;
    }
    c->watch.fd = -1;
    task_cancel(&c->flush);
    queue_clear(&c->output);
}
