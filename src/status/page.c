#include "status/page.h"

#include <time.h>

#include "lib/control/pool-status.h"
#include "lib/html/page.h"
#include "lib/http/url.h"

static const Template templates[] = {
#include "templates-status.inc"
    {0}};

static void put_url(json_object *server, const char *base, const char *endpoint) {
    AUTO_BUFFER Buffer url = {0};

    buffer_printf(&url, "%s/", base);
    url_write_path(&url, jtree_get_bytes(server, "name"));
    url_write_path(&url,
                   jtree_get_bytes(jtree_member(server, "paths", json_type_object), endpoint));
    jtree_put_bytes(server, endpoint, buffer_slice(&url));
}

static void prepare_server(json_object *server, const char *base) {
    json_object *last = jtree_member(server, "lastError", json_type_object);
    ShortText text;

    jtree_put_bytes(server, "memory",
                    slice_of(format_size(jtree_get_int(server, "memoryBytes"), &text)));
    jtree_put_int(server, "errorCount", pool_status_count_errors(server));
    jtree_put_bytes(last, "age",
                    slice_of(format_age(difftime(time(NULL), jtree_get_int(last, "time")), &text)));
    put_url(server, base, "mcp");
    put_url(server, base, "sse");
}

void status_page_write(Buffer *out, json_object *pools, const char *base) {
    AUTO_JTREE json_object *data = json_object_new_object();

    JTREE_FOREACH(pool, pools) {
        AUTO_BUFFER Buffer room = {0};

        pool_status_write_room(&room, pool);
        jtree_put_bytes(pool, "room", buffer_slice(&room));
        JTREE_FOREACH(server, jtree_member(pool, "servers", json_type_array))
            prepare_server(server, jtree_get_bytes(pool, "publicUrl").data ?: base);
    }
    jtree_put_bytes(data, "title", SLICE("Status"));
    jtree_put(data, "pools", json_object_get(pools));
    page_write(out, templates, "status", data);
}
