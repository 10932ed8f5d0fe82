#include "cli/common/send-config.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/config/dialect.h"
#include "lib/config/pool-source.h"
#include "lib/config/storage.h"
#include "lib/config/tokens.h"
#include "lib/contract/telemetry.h"
#include "lib/control/control.h"
#include "lib/json/json-text.h"

static json_object *hand_over(const ControlTarget *target, json_object *request, bool checked) {
    jtree_put_bool(request, "checked", checked);
    return control_command(target, request);
}

static bool was_taken(json_object *reply) {
    AUTO_JTREE json_object *owned = reply;

    return owned;
}

static int open_pins(const char *pool) {
    const char *dir = storage_parts[STORAGE_PINS].of_service;
    AUTO_FREE char *path = storage_path(STORAGE_PINS, NULL, pool);
    int fd = !path || (mkdir(dir, 0700) < 0 && errno != EEXIST)
                 ? -1
                 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    return fd < 0 ? log_errno(-errno, "cannot open the approved tools in %s%s", dir, pool) : fd;
}

bool send_pool_config(const PoolReload *h) {
    AUTO_JTREE json_object *request = control_request("reload");
    bool needs_pins = h->needs_pins;
    AUTO_CLOSE int pins = needs_pins ? open_pins(h->pool) : -1;
    ControlTarget target = {h->runtime, CONTROL_DIR, h->pool,
                            .descriptor = needs_pins ? &pins : NULL};

    jtree_put_bool(request, "hasNeighbours", h->has_neighbours);
    jtree_put_bool(request, "hasLogin", h->has_auth);
    return (!needs_pins || pins >= 0) && pool_source_put(request, h->path) &&
           was_taken(hand_over(&target, request, h->checked));
}

static bool put_file(json_object *out, const char *path, size_t limit, Slice absent) {
    AUTO_BUFFER Buffer text = {0};
    int r = document_read_file(path, limit, &text);

    if (r < 0 && r != -ENOENT) {
        log_errno(r, "%s: cannot read the file", path);
        return false;
    }
    jtree_put_bytes(out, "path", slice_of(path));
    jtree_put_bytes(out, "text", r < 0 ? absent : buffer_slice(&text));
    return true;
}

static bool put_front_config(json_object *out, const char *path) {
    return put_file(out, path, DOCUMENT_MAX, SLICE("{}"));
}

static bool put_tokens(json_object *out, const char *path) {
    return put_file(out, path, TOKEN_FILE_MAX, SLICE(""));
}

static json_object *hand_to_front(const char *runtime, json_object *request, bool checked) {
    return hand_over(&(ControlTarget){runtime, CONTROL_DIR, .name = FRONT_NAME}, request, checked);
}

bool send_front_config(const char *runtime, const char *path, bool checked) {
    AUTO_JTREE json_object *request = control_request("reload");

    return put_front_config(request, path) && was_taken(hand_to_front(runtime, request, checked));
}

bool send_front_upgrade(const char *runtime, const char *config, const char *tokens) {
    AUTO_JTREE json_object *request = control_request("upgrade"), *reply = NULL;

    return put_front_config(jtree_add_object(request, "config"), config) &&
           put_tokens(jtree_add_object(request, "tokens"), tokens) &&
           control_ask(&(ControlTarget){runtime, CONTROL_DIR, .name = FRONT_NAME}, request,
                       &reply) == 0 &&
           !*jtree_get_string(reply, "error");
}

json_object *send_tokens_and_ask(const char *runtime, const char *path) {
    AUTO_JTREE json_object *request = control_request("tokens");

    return put_tokens(request, path) ? hand_to_front(runtime, request, true) : NULL;
}

bool send_tokens(const char *runtime, const char *path) {
    return was_taken(send_tokens_and_ask(runtime, path));
}

bool send_telemetry_settings(const char *runtime, json_object *settings) {
    AUTO_JTREE json_object *request = control_request("reload");

    jtree_put(request, "plan", json_object_get(settings));
    return was_taken(
        control_command(&(ControlTarget){runtime, CONTROL_DIR, .name = TELEMETRY_NAME}, request));
}

void flush_call_records(const char *runtime, const char *pool, bool is_installed) {
    AUTO_JTREE json_object *request = control_request("records"), *reply = NULL;
    AUTO_CLOSE int dir =
        is_installed ? open(RUNTIME_DIR "/" TELEMETRY_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    control_ask(&(ControlTarget){runtime, CONTROL_DIR, pool, .descriptor = dir >= 0 ? &dir : NULL},
                request, &reply);
}
