#include "lib/contract/edge.h"

#include <ctype.h>

#include "lib/base/digest.h"
#include "lib/base/text.h"

NodeTag node_tag_of(Slice name) {
    bool is_tag = name.size <= NODE_TAG_MAX;
    NodeTag tag = {""};
    DigestText hash;

    for (size_t i = 0; is_tag && i < name.size; i++)
        is_tag = hex_digit_value(name.data[i]) >= 0;
    if (!is_tag) {
        Digest digest = digest_of(name);

        name = slice_head(digest_format(&digest, &hash), NODE_TAG_MAX);
    }
    for (size_t i = 0; i < name.size; i++)
        tag.text[i] = (char)tolower((unsigned char)name.data[i]);
    return tag;
}

EdgeChoice edge_choice_parse(Slice value) {
    static const char *const names[] = {[EDGE_ANY] = "any",
                                        [EDGE_CALLER] = "caller",
                                        [EDGE_PROBE] = "probe",
                                        [EDGE_FINAL] = "final"};

    for (EdgeChoice choice = EDGE_ANY; value.size > 0 && choice <= EDGE_FINAL; choice++)
        if (slice_is(value, names[choice]))
            return choice;
    return EDGE_NONE;
}
