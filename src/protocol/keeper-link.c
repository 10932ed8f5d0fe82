#include "protocol/keeper-link.h"

#include <errno.h>
#include <inttypes.h>

#include "base/strv.h"
#include "base/text.h"

/* Orders are strings that end with NUL, each with a letter in front that says what it is. */
enum { TAG_STOP_TIMEOUT = 't', TAG_FOLDER = 'd', TAG_ARGUMENT = 'a', TAG_VARIABLE = 'e' };

static void write_all(Buffer *out, char tag, char *const *strings) {
    for (; strings && *strings; strings++)
        buffer_printf(out, "%c%s%c", tag, *strings, '\0');
}

void keeper_orders_write(Buffer *out, const KeeperOrders *orders) {
    buffer_printf(out, "%c%" PRIu64 "%c", TAG_STOP_TIMEOUT, orders->stop_timeout, '\0');
    write_all(out, TAG_FOLDER, (char *[]){orders->cwd, NULL});
    write_all(out, TAG_ARGUMENT, orders->argv);
    write_all(out, TAG_VARIABLE, orders->env);
}

static int parse_one(Slice item, KeeperOrders *orders) {
    Slice value = slice_skip(item, 1);

    switch (item.size > 0 ? item.data[0] : 0) {
    case TAG_STOP_TIMEOUT:
        return decimal_parse(value, &orders->stop_timeout) ? 0 : -EBADMSG;
    case TAG_FOLDER:
        free(orders->cwd);
        return (orders->cwd = slice_dup(value)) ? 0 : -ENOMEM;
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
    return orders->argv ? 0 : -EBADMSG;
}

void keeper_orders_clear(KeeperOrders *orders) {
    free(TAKE_PTR(orders->cwd));
    strv_clear(&orders->argv);
    strv_clear(&orders->env);
}
