#include "lib/base/secret.h"

#include <sys/random.h>

#include "lib/base/base64.h"
#include "lib/base/digest.h"
#include "lib/base/text.h"

Secret secret_make(void) {
    AUTO_BUFFER Buffer text = {0};
    Secret secret = {""};
    char bytes[32];

    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        abort();
    base64_encode(&text, (Slice){bytes, sizeof bytes}, BASE64_URL);
    /* Never return an empty secret. */
    if (text.failed)
        abort();
    slice_copy_to(secret.text, buffer_slice(&text));
    return secret;
}

RandomId secret_make_id(void) {
    Secret secret = secret_make();
    Digest digest = digest_of(slice_of(secret.text));
    RandomId id;

    hex_format(slice_head(digest_slice(&digest), sizeof id.text / 2), id.text);
    return id;
}
