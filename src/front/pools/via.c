#include "front/pools/via.h"

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/contract/connect.h"

/* Room for a chain of 40 relays. */
#define VIA_MAX KIB

bool via_collect(HttpRequest *r, const PoolLinks *pools, Buffer *headers) {
    Slice via = slice_trim(
        request_head_find_header(http_request_params(r), SLICE(VIA_HEADER), &(bool){false}));
    bool is_loop = via.size > VIA_MAX;

    if (via.size == 0 || !text_is_printable(via))
        return true;
    LIST_FOREACH(PoolLink, link, &pools->all, node)
        is_loop |= *link->catalog.via &&
                   memmem(via.data, via.size, link->catalog.via, strlen(link->catalog.via));
    if (is_loop) {
        log_limited(
            "refused a request that this relay has sent itself: a server's url leads back here");
        http_request_refuse(r, HTTP_LOOP,
                            "Loop detected: a server's url leads back to the relay that has it");
    } else
        buffer_printf(headers, VIA_HEADER ":%.*s\n", SLICE_ARGS(via));
    return !is_loop;
}
