#include "cli/handover.h"

#include <errno.h>

#include "config/pool-source.h"
#include "config/tokens.h"
#include "control/control.h"

static json_object *hand_over(const char *runtime, const char *name, json_object *request,
                              bool checked) {
    json_put_bool(request, "checked", checked);
    return control_command(&(ControlTarget){runtime, CONTROL_FOLDER, name, 0}, request);
}

static bool was_taken(json_object *reply) {
    AUTO_JSON json_object *owned = reply;

    return owned;
}

bool handover_to_pool(const char *runtime, const char *pool, const char *path, bool checked) {
    AUTO_JSON json_object *request = control_request("reload");

    return pool_source_put(request, path) && was_taken(hand_over(runtime, pool, request, checked));
}

static json_object *hand_to_front(const char *runtime, const char *command, const char *path,
                                  size_t limit, Slice absent, bool checked) {
    AUTO_JSON json_object *request = control_request(command);
    AUTO_BUFFER Buffer text = {0};
    int r = document_read_file(path, limit, &text);

    if (r < 0 && r != -ENOENT) {
        log_errno(r, "%s: cannot read the file", path);
        return NULL;
    }
    json_put_bytes(request, "path", slice_of(path));
    json_put_bytes(request, "text", r < 0 ? absent : buffer_slice(&text));
    return hand_over(runtime, FRONT_NAME, request, checked);
}

bool handover_to_front(const char *runtime, const char *path, bool checked) {
    return was_taken(hand_to_front(runtime, "reload", path, DOCUMENT_MAX, SLICE("{}"), checked));
}

json_object *handover_tokens_and_ask(const char *runtime, const char *path) {
    return hand_to_front(runtime, "tokens", path, TOKEN_FILE_MAX, SLICE(""), true);
}

bool handover_tokens(const char *runtime, const char *path) {
    return was_taken(handover_tokens_and_ask(runtime, path));
}
