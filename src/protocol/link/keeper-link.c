#include "protocol/link/keeper-link.h"

#include <errno.h>
#include <inttypes.h>

#include "base/strv.h"
#include "base/text.h"

/* Orders are strings that end with NUL, each with a letter in front that says what it is. */
enum {
    TAG_STOP_TIMEOUT = 't',
    TAG_FOLDER = 'd',
    TAG_TMP = 'm',
    TAG_ARGUMENT = 'a',
    TAG_STOP_ARGUMENT = 's',
    TAG_VARIABLE = 'e',
};

typedef struct Writer {
    Buffer *out;
    const char *id, *tmp;
    bool used_tmp;
    char *const *values;
} Writer;

static void write_all(Writer *w, char tag, char *const *strings) {
    for (; strings && *strings; strings++) {
        buffer_append_char(w->out, tag);
        for (Slice rest = slice_of(*strings); rest.size > 0;)
            if (slice_eat(&rest, SLICE(KEEPER_MARK_ID))) {
                buffer_append(w->out, slice_of(w->id));
            } else if (slice_eat(&rest, SLICE(KEEPER_MARK_TMP))) {
                buffer_append(w->out, slice_of(w->tmp));
                w->used_tmp = true;
            } else if (slice_starts_with(rest, SLICE(KEEPER_MARK_USER))) {
                Slice mark;

                slice_split(&rest, '}', &mark);
                buffer_append(w->out, slice_of(strv_env_get(w->values, slice_skip(mark, 2))));
            } else
                buffer_append(w->out, slice_take(&rest, 1));
        buffer_append_char(w->out, '\0');
    }
}

void keeper_orders_write(Buffer *out, const KeeperOrders *orders, const char *id) {
    Writer w = {out, id, orders->tmp, !orders->argv, orders->values};

    buffer_printf(out, "%c%" PRIu64 "%c", TAG_STOP_TIMEOUT, orders->stop_timeout, '\0');
    write_all(&w, TAG_FOLDER, (char *[]){orders->cwd, NULL});
    write_all(&w, TAG_ARGUMENT, orders->argv);
    write_all(&w, TAG_STOP_ARGUMENT, orders->stop_argv);
    write_all(&w, TAG_VARIABLE, orders->env);
    if (w.used_tmp)
        write_all(&w, TAG_TMP, (char *[]){orders->tmp, NULL});
}

static int replace(char **field, Slice value) {
    free(*field);
    return (*field = slice_dup(value)) ? 0 : -ENOMEM;
}

static int parse_one(Slice item, KeeperOrders *orders) {
    Slice value = slice_skip(item, 1);

    switch (item.size > 0 ? item.data[0] : 0) {
    case TAG_STOP_TIMEOUT:
        return decimal_parse(value, &orders->stop_timeout) ? 0 : -EBADMSG;
    case TAG_FOLDER:
        return replace(&orders->cwd, value);
    case TAG_TMP:
        return replace(&orders->tmp, value);
    case TAG_STOP_ARGUMENT:
        return strv_push(&orders->stop_argv, value);
    case TAG_ARGUMENT:
        return strv_push(&orders->argv, value);
    case TAG_VARIABLE:
        return strv_push(&orders->env, value);
    default:
        return -EBADMSG;
    }
}

int keeper_orders_parse(Slice text, KeeperOrders *orders) {
    for (Slice item; slice_split(&text, '\0', &item);) {
        int r = parse_one(item, orders);

        if (r < 0)
            return r;
    }
    return orders->argv || keeper_orders_need_cleanup(orders) ? 0 : -EBADMSG;
}

void keeper_orders_clear(KeeperOrders *orders) {
    free(TAKE_PTR(orders->cwd));
    free(TAKE_PTR(orders->tmp));
    strv_clear(&orders->argv);
    strv_clear(&orders->stop_argv);
    strv_clear(&orders->env);
}
