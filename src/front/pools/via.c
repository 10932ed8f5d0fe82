#include "front/pools/via.h"

#include "base/log.h"
#include "base/text.h"
#include "protocol/link/connect-link.h"

/* Room for 40 relays in a row. */
#define VIA_MAX KIB

bool via_collect(Request *r, const PoolLinks *pools, Buffer *headers) {
    Slice via = slice_trim(head_find_header(request_params(r), SLICE(VIA_HEADER), &(bool){false}));
    bool is_loop = via.size > VIA_MAX;

    if (via.size == 0 || !text_is_printable(via))
        return true;
    LIST_FOREACH(PoolLink, link, &pools->all, node)
        is_loop |= *link->catalog.via &&
                   memmem(via.data, via.size, link->catalog.via, strlen(link->catalog.via));
    if (is_loop) {
        log_limited(
            "refused a request that this relay has sent itself: a server's url leads back here");
        request_refuse(r, HTTP_LOOP,
                       "Loop detected: a server's url leads back to the relay that has it");
    } else
        buffer_printf(headers, VIA_HEADER ":%.*s\n", SLICE_ARGS(via));
    return !is_loop;
}
