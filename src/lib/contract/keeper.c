#include "lib/contract/keeper.h"

#include <errno.h>
#include <inttypes.h>

#include "lib/base/spawn.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#define ORDERS_SIZE_MAX (16 * MIB)

typedef enum FieldType { TYPE_NUMBER, TYPE_STRING, TYPE_LIST } FieldType;

#define FIELD(tag, type, name) \
    { (tag), (type), offsetof(KeeperOrders, name) }

/* Orders are a sequence of NUL-terminated strings, each starting with a one-letter tag. */
static const struct OrderField {
    char tag;
    FieldType type;
    size_t offset;
} fields[] = {
    FIELD('t', TYPE_NUMBER, stop_timeout),
    FIELD('d', TYPE_STRING, cwd),
    FIELD('a', TYPE_LIST, argv),
    FIELD('s', TYPE_LIST, stop_argv),
    FIELD('e', TYPE_LIST, env),
    FIELD('M', TYPE_NUMBER, memory_max),
    FIELD('T', TYPE_NUMBER, tasks_max),
    FIELD('C', TYPE_STRING, cgroup),
    FIELD('F', TYPE_NUMBER, is_filtered),
    FIELD('D', TYPE_NUMBER, passes_socket),
    FIELD('S', TYPE_STRING, sandbox.scratch),
    FIELD('B', TYPE_STRING, sandbox.tool),
    FIELD('R', TYPE_LIST, sandbox.read),
    FIELD('W', TYPE_LIST, sandbox.write),
    FIELD('O', TYPE_LIST, sandbox.own),
    FIELD('E', TYPE_LIST, sandbox.own_elsewhere),
    FIELD('X', TYPE_LIST, sandbox.hidden),
    FIELD('N', TYPE_NUMBER, sandbox.network),
    FIELD('H', TYPE_LIST, sandbox.hosts),
    FIELD('K', TYPE_LIST, sandbox.secrets),
    FIELD('P', TYPE_STRING, sandbox.package),
    FIELD('A', TYPE_NUMBER, sandbox.package_access),
    FIELD('L', TYPE_LIST, sandbox.layers),
    /* Last, since only then is it known whether any mark refers to it. */
    FIELD('m', TYPE_STRING, tmp),
};

typedef struct OrdersWriter {
    Buffer *out;
    const KeeperOrders *orders;
    const char *id;
    bool used_tmp;
} OrdersWriter;

static void write_all(OrdersWriter *w, char tag, char *const *strings) {
    for (; strings && *strings; strings++) {
        buffer_append_char(w->out, tag);
        for (Slice rest = slice_of(*strings); rest.size > 0;)
            if (slice_eat(&rest, SLICE(KEEPER_MARK_ID))) {
                buffer_append(w->out, slice_of(w->id));
            } else if (slice_eat(&rest, SLICE(KEEPER_MARK_TMP))) {
                buffer_append(w->out, slice_of(w->orders->tmp));
                w->used_tmp = true;
            } else if (slice_eat(&rest, SLICE(KEEPER_MARK_SERVER_DATA))) {
                buffer_append(w->out, slice_of(w->orders->server_data));
            } else if (slice_eat(&rest, SLICE(KEEPER_MARK_USER_DATA))) {
                buffer_append(w->out, slice_of(w->orders->user_data));
            } else if (slice_starts_with(rest, SLICE(KEEPER_MARK_USER))) {
                Slice mark;

                slice_split(&rest, '}', &mark);
                buffer_append(w->out,
                              slice_of(strv_env_get(w->orders->values, slice_skip(mark, 2))));
            } else
                buffer_append(w->out, slice_take(&rest, 1));
        buffer_append_char(w->out, '\0');
    }
}

void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id) {
    OrdersWriter w = {out, orders, id, !orders->argv || !id};

    for (const struct OrderField *f = fields; f < fields + ELEMENTSOF(fields); f++) {
        const void *value = (const char *)orders + f->offset;

        if (f->type == TYPE_LIST)
            write_all(&w, f->tag, *(char **const *)value);
        else if (f->type == TYPE_STRING && (value != &orders->tmp || w.used_tmp))
            write_all(&w, f->tag, (char *[]){*(char *const *)value, NULL});
        else if (f->type == TYPE_NUMBER && *(const uint64_t *)value > 0)
            buffer_printf(out, "%c%" PRIu64 "%c", f->tag, *(const uint64_t *)value, '\0');
    }
}

static int parse_one(Slice item, KeeperOrders *orders) {
    Slice text = slice_skip(item, 1);

    for (const struct OrderField *f = fields; f < fields + ELEMENTSOF(fields); f++) {
        void *value = (char *)orders + f->offset;

        if (item.size == 0 || item.data[0] != f->tag)
            continue;
        if (f->type == TYPE_NUMBER)
            return decimal_parse(text, value) ? 0 : -EBADMSG;
        if (f->type == TYPE_LIST)
            return strv_push(value, text);
        free(*(char **)value);
        return (*(char **)value = slice_dup(text)) ? 0 : -ENOMEM;
    }
    return -EBADMSG;
}

int keeper_orders_parse(Slice text, KeeperOrders *orders) {
    for (Slice item; slice_split(&text, '\0', &item);) {
        int r = parse_one(item, orders);

        if (r < 0)
            return r;
    }
    return 0;
}

int keeper_orders_read(int fd, KeeperOrders *orders) {
    AUTO_BUFFER Buffer text = {0};

    if (lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return buffer_read_fd(&text, fd, ORDERS_SIZE_MAX)
               ?: keeper_orders_parse(buffer_slice(&text), orders);
}

int keeper_orders_store(const KeeperOrders *orders) {
    AUTO_BUFFER Buffer text = {0};

    keeper_orders_write(&text, orders, NULL);
    return spawn_make_input(&text);
}

void keeper_orders_clear(KeeperOrders *orders) {
    for (const struct OrderField *f = fields; f < fields + ELEMENTSOF(fields); f++) {
        void *value = (char *)orders + f->offset;

        if (f->type == TYPE_LIST)
            strv_clear(value);
        else if (f->type == TYPE_STRING)
            free(TAKE_PTR(*(char **)value));
    }
}
