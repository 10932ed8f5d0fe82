#include "portal/publish/uses.h"

#include <time.h>

#include "lib/contract/control.h"
#include "lib/db/db.h"
#include "portal/publish/pools.h"
#include "portal/store/grants.h"

static json_object *ask_front(int64_t since) {
    json_object *request = pool_request("uses");

    jtree_put_int(request, "since", since);
    return jtree_member(pool_ask(FRONT_NAME, request), "uses", json_type_object);
}

void uses_add_latest(json_object *grants) {
    json_object *uses = jtree_length(grants) > 0 ? ask_front(time(NULL) - HOUR_SECONDS) : NULL;

    JTREE_FOREACH(grant, grants)
        jtree_put_int(
            grant, "used",
            MAX(jtree_get_int(grant, "used"), jtree_get_int(uses, jtree_get_string(grant, "id"))));
}

void uses_keep_storing(void) {
    for (int64_t since = 0;; scratch_release()) {
        int64_t now = time(NULL);
        json_object *uses = ask_front(since);

        grants_note_uses(uses);
        db_close();
        since = uses ? now : since;
        sleep(MINUTE_SECONDS);
    }
}
