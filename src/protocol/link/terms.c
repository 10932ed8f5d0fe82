#include "protocol/link/terms.h"

#include <errno.h>
#include <stdio.h>

#include "base/json.h"

json_object *terms_to_json(const Terms *terms) {
    AUTO_JSON json_object *hello = json_object_new_object();
    bool ok = json_put_int(hello, "maxMessageSize", (int64_t)terms->max_message_size) &&
              json_put_bool(hello, "audit", terms->audit) &&
              json_put_bool(hello, "traces", terms->traces) &&
              json_put_bool(hello, "hasLogin", terms->has_login) &&
              json_put_bytes(hello, "node", slice_of(terms->node.text)) &&
              json_put_bool(hello, "draining", terms->draining) &&
              json_put_bytes(hello, "publicUrl", slice_of(terms->public_url));

    return ok ? TAKE_PTR(hello) : NULL;
}

int terms_parse(Slice text, Terms *terms) {
    AUTO_JSON json_object *hello = json_parse(text);
    int64_t size = json_get_int(hello, "maxMessageSize");

    if (size <= 0 || size > INT32_MAX)
        return -EBADMSG;
    *terms = (Terms){.max_message_size = size,
                     .audit = json_get_bool(hello, "audit"),
                     .traces = json_get_bool(hello, "traces"),
                     .has_login = json_get_bool(hello, "hasLogin"),
                     .node = node_tag_of(json_get_bytes(hello, "node")),
                     .draining = json_get_bool(hello, "draining")};
    snprintf(terms->public_url, sizeof terms->public_url, "%s",
             json_get_string(hello, "publicUrl"));
    return 0;
}
