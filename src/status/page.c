#include "status/page.h"

#include <inttypes.h>
#include <time.h>

#include "control/survey.h"
#include "protocol/http/url.h"

static const char opening[] =
    "<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
    "<meta name=viewport content='width=device-width, initial-scale=1'>\n"
    "<title>mcp-relay status</title>\n<style>\n"
    ":root { color-scheme: light dark; --line: #8884; --soft: #8881; }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; "
    "padding: 0 1rem; overflow-wrap: anywhere; }\n"
    "h1 { font-size: 1.5rem; } h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }\n"
    "h3 { font-size: 1.1rem; margin: 0; } small, dt { font-weight: normal; opacity: .7; }\n"
    "section { border: 1px solid var(--line); border-radius: 8px; padding: 1rem; margin: .75rem 0; "
    "}\n"
    "h3 span { font-size: .8rem; color: #fff; background: #666; border-radius: 1em; "
    "padding: .1em .7em; margin-left: .5em; vertical-align: .1em; white-space: nowrap; }\n"
    "h3 .running { background: #1a7f37; } h3 .failing { background: #c62828; }\n"
    "dl { display: flex; flex-wrap: wrap; gap: .5rem 2.5rem; margin: .75rem 0; }\n"
    "dt { font-size: .8rem; } dd { margin: 0; font-size: 1.1rem; }\n"
    "p { margin: .4rem 0; } p small { display: inline-block; min-width: 8rem; }\n"
    "code { user-select: all; background: var(--soft); border-radius: 4px; padding: .15em .4em; }\n"
    ".problem { border-left: 3px solid #c62828; padding-left: .6rem; }\n"
    "</style>\n<h1>mcp-relay</h1>\n";

static void put(Buffer *out, const char *markup) {
    buffer_append(out, slice_of(markup));
}

static void put_text(Buffer *out, const char *text) {
    for (; *text; text++)
        if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_append_char(out, *text);
}

static void put_number(Buffer *out, const char *title, int64_t value) {
    buffer_printf(out, "<div><dt>%s<dd>%" PRId64 "</div>", title, value);
}

static void put_url(Buffer *out, const char *title, const char *base, json_object *server,
                    const char *endpoint) {
    AUTO_BUFFER Buffer url = {0};

    buffer_printf(&url, "%s/", base);
    url_write_path(&url, json_get_bytes(server, "name"));
    url_write_path(&url, json_get_bytes(json_member(server, "paths", json_type_object), endpoint));
    buffer_printf(out, "<p><small>%s</small> <code>", title);
    put_text(out, buffer_string(&url));
    put(out, "</code>\n");
}

static void put_server(Buffer *out, json_object *server, const char *base) {
    json_object *last = json_member(server, "lastError", json_type_object);
    ShortText text;

    put(out, "<section><h3>");
    put_text(out, json_get_string(server, "name"));
    put(out, " <span class='");
    put_text(out, json_get_string(server, "health"));
    put(out, "'>");
    put_text(out, json_get_string(server, "health"));
    buffer_printf(out,
                  "</span></h3>\n<dl><div><dt>Processes<dd>%" PRId64 " of %" PRId64
                  "</div><div><dt>Memory<dd>%s</div>",
                  json_get_int(server, "processes"), json_get_int(server, "maxProcesses"),
                  survey_format_size(json_get_int(server, "memoryBytes"), &text));
    put_number(out, "Sessions", json_get_int(server, "sessions"));
    put_number(out, "Streams", json_get_int(server, "streams"));
    put_number(out, "Calls", json_get_int(server, "calls"));
    put_number(out, "Errors", survey_count_errors(server));
    if (json_get_int(server, "withheldTools") > 0)
        put_number(out, "Withheld tools", json_get_int(server, "withheldTools"));
    put(out, "</dl>\n");
    put_url(out, "Streamable HTTP", base, server, "mcp");
    put_url(out, "HTTP+SSE", base, server, "sse");

    if (last) {
        buffer_printf(out, "<p class=problem>Last error, %s ago: ",
                      survey_format_age(difftime(time(NULL), json_get_int(last, "time")), &text));
        put_text(out, json_get_string(last, "message"));
    }
    put(out, "</section>\n");
}

static void put_pool(Buffer *out, json_object *pool, const char *base) {
    json_object *servers = json_member(pool, "servers", json_type_array);

    put(out, "<h2>Pool ");
    put_text(out, json_get_string(pool, "name"));
    put(out, " <small>");
    put_text(out, json_get_string(pool, "version"));
    put(out, "</small></h2>\n");

    if (*json_get_string(pool, "problem")) {
        put(out, "<p class=problem>Not serving: ");
        put_text(out, json_get_string(pool, "problem"));
    } else if (json_length(servers) == 0)
        put(out, "<p>It has no servers yet.\n");
    if (json_get_bool(pool, "outdated"))
        put(out, "<p class=problem>It runs code from before an upgrade, until it is restarted.\n");
    if (json_get_bool(pool, "draining"))
        put(out, "<p class=problem>This node is draining, and refuses new sessions.\n");

    JSON_FOREACH(server, servers)
        put_server(out, server, json_get_bytes(pool, "publicUrl").data ?: base);
}

void page_write(Buffer *out, json_object *pools, const char *base) {
    put(out, opening);
    if (json_length(pools) == 0)
        put(out, "<p class=problem>No pool is listening.\n");
    JSON_FOREACH(pool, pools)
        put_pool(out, pool, base);
    put(out, "</html>\n");
}
