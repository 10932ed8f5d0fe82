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

static json_object *hand_to_front(const char *runtime, const char *command, const char *path,
                                  size_t limit, Slice absent, bool checked) {
    AUTO_JTREE json_object *request = control_request(command);
    AUTO_BUFFER Buffer text = {0};
    int r = document_read_file(path, limit, &text);

    if (r < 0 && r != -ENOENT) {
        log_errno(r, "%s: cannot read the file", path);
        return NULL;
    }
    jtree_put_bytes(request, "path", slice_of(path));
    jtree_put_bytes(request, "text", r < 0 ? absent : buffer_slice(&text));
    return hand_over(&(ControlTarget){runtime, CONTROL_DIR, .name = FRONT_NAME}, request, checked);
}

bool send_front_config(const char *runtime, const char *path, bool checked) {
    return was_taken(hand_to_front(runtime, "reload", path, DOCUMENT_MAX, SLICE("{}"), checked));
}

json_object *send_tokens_and_ask(const char *runtime, const char *path) {
    return hand_to_front(runtime, "tokens", path, TOKEN_FILE_MAX, SLICE(""), true);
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
