#include "pool/store/result-set.h"

#include <stdlib.h>

SharedResult *result_set_find(ResultSet *set, const Digest *digest) {
    SharedResult *r = TABLE_FIND(&set->by_digest, digest_key(digest), SharedResult, entry);

    if (!r || !digest_equal(&r->digest, digest))
        return NULL;
    r->references++;
    return r;
}

SharedResult *result_set_add(ResultSet *set, Slice text) {
    Digest digest = digest_of(text);
    SharedResult *r = result_set_find(set, &digest);

    if (r || !(r = calloc(1, sizeof *r + text.size + 1)))
        return r;
    *r = (SharedResult){.set = set, .digest = digest, .references = 1, .size = text.size};
    slice_copy_to(r->text, text);
    table_insert(&set->by_digest, &r->entry, digest_key(&digest));
    set->size += r->size;
    return r;
}

void shared_result_unref(SharedResult **result) {
    SharedResult *r = TAKE_PTR(*result);

    if (!r || --r->references > 0)
        return;
    if (r->is_on_disk && r->set->dropped)
        r->set->dropped(r->set, r);
    table_remove(&r->set->by_digest, &r->entry);
    r->set->size -= r->size;
    free(r);
}
