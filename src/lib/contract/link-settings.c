#include "lib/contract/link.h"

#include <errno.h>
#include <stdio.h>

#include "lib/json/json-tree.h"

json_object *shared_settings_to_json(const SharedSettings *shared) {
    AUTO_JTREE json_object *hello = json_object_new_object();
    bool ok = jtree_put_int(hello, "maxMessageSize", (int64_t)shared->max_message_size) &&
              jtree_put_bool(hello, "audit", shared->audit) &&
              jtree_put_bool(hello, "traces", shared->traces) &&
              jtree_put_bool(hello, "hasLogin", shared->has_auth) &&
              jtree_put_bool(hello, "hasPortal", shared->has_portal) &&
              jtree_put_bool(hello, "notifies", shared->notifies) &&
              jtree_put_bytes(hello, "node", slice_of(shared->node.text)) &&
              jtree_put_bool(hello, "draining", shared->draining) &&
              jtree_put_bytes(hello, "publicUrl", slice_of(shared->public_url));

    return ok ? TAKE_PTR(hello) : NULL;
}

int shared_settings_parse(Slice text, SharedSettings *shared) {
    AUTO_JTREE json_object *hello = jtree_parse(text);
    int64_t size = jtree_get_int(hello, "maxMessageSize");

    if (size <= 0 || size > INT32_MAX)
        return -EBADMSG;
    *shared = (SharedSettings){.max_message_size = size,
                               .audit = jtree_get_bool(hello, "audit"),
                               .traces = jtree_get_bool(hello, "traces"),
                               .has_auth = jtree_get_bool(hello, "hasLogin"),
                               .has_portal = jtree_get_bool(hello, "hasPortal"),
                               .notifies = jtree_get_bool(hello, "notifies"),
                               .node = node_tag_of(jtree_get_bytes(hello, "node")),
                               .draining = jtree_get_bool(hello, "draining")};
    snprintf(shared->public_url, sizeof shared->public_url, "%s",
             jtree_get_string(hello, "publicUrl"));
    return 0;
}
