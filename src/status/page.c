#include "status/page.h"

#include <time.h>

#include "control/survey.h"
#include "pages/page.h"
#include "protocol/http/url.h"

static const Template templates[] = {
#include "templates-status.inc"
    {0}};

static void put_url(json_object *server, const char *base, const char *endpoint) {
    AUTO_BUFFER Buffer url = {0};

    buffer_printf(&url, "%s/", base);
    url_write_path(&url, json_get_bytes(server, "name"));
    url_write_path(&url, json_get_bytes(json_member(server, "paths", json_type_object), endpoint));
    json_put_bytes(server, endpoint, buffer_slice(&url));
}

static void prepare_server(json_object *server, const char *base) {
    json_object *last = json_member(server, "lastError", json_type_object);
    ShortText text;

    json_put_bytes(server, "memory",
                   slice_of(survey_format_size(json_get_int(server, "memoryBytes"), &text)));
    json_put_int(server, "errorCount", survey_count_errors(server));
    json_put_bytes(
        last, "age",
        slice_of(survey_format_age(difftime(time(NULL), json_get_int(last, "time")), &text)));
    put_url(server, base, "mcp");
    put_url(server, base, "sse");
}

void status_page_write(Buffer *out, json_object *pools, const char *base) {
    AUTO_JSON json_object *data = json_object_new_object();

    JSON_FOREACH(pool, pools)
        JSON_FOREACH(server, json_member(pool, "servers", json_type_array))
            prepare_server(server, json_get_bytes(pool, "publicUrl").data ?: base);
    json_put_bytes(data, "title", SLICE("Status"));
    json_put(data, "pools", json_object_get(pools));
    page_write(out, templates, "status", data);
}
