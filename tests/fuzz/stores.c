/* No stored answer or file of approvals harms the pool, and the latter can always be added to. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../unit/fake-clock.h"
#include "fuzz.h"
#include "pool/store/list-cache.h"
#include "pool/store/pin-store.h"

#define TOOL "{\"name\":\"added by the fuzzer\"}"

static void check_answers(Slice input) {
    ListCache *store;

    fake_clock_start();
    assert(list_cache_new(NULL, &store) == 0);
    list_cache_load_text(store, input);
    list_cache_free(&store);
    assert(fake_clock_stop());
}

static void check_pins(Slice input) {
    AUTO_CLOSE int fd = memfd_create("pins", 0);
    Digest tool = pin_digest("s", SLICE(TOOL));
    PinStore store;

    assert(write(fd, input.data, input.size) == (ssize_t)input.size);
    pin_store_init(&store);
    pin_store_open(&store, dup(fd));
    /* Nothing is trusted at first sight on account of damage. */
    assert(store.error == 0 || pin_store_knows(&store, "s"));

    bool is_approved = pin_store_approve(&store, "s", SLICE("[" TOOL "]")) == 0;
    assert(is_approved || store.error == -EPROTONOSUPPORT);
    pin_store_open(&store, dup(fd));
    assert(!is_approved || pin_store_trusts(&store, &tool));
    pin_store_clear(&store);
}

static void fuzz(Slice input) {
    check_answers(input);
    check_pins(input);
}
