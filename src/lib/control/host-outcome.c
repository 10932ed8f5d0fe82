#include "lib/control/host-outcome.h"

const char *host_outcome_explain(json_object *host) {
    Slice reason = jtree_get_bytes(host, "reason");

    return slice_is(reason, "failed")        ? "allowed, but failed"
           : jtree_get_bool(host, "allowed") ? "allowed"
           : slice_is(reason, "private")     ? "refused: private"
           : slice_is(reason, "own")         ? "refused: this host"
           : slice_is(reason, "unresolved")  ? "refused: not resolved"
                                             : "refused: not listed";
}
