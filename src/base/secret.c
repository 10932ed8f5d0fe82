#include "base/secret.h"

#include <sys/random.h>

#include "base/text.h"

Secret secret_make(void) {
    AUTO_BUFFER Buffer text = {0};
    Secret secret = {""};
    char bytes[32];

    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes)
        abort();
    base64_encode(&text, (Slice){bytes, sizeof bytes}, BASE64_URL);
    /* An empty one would be no secret. */
    if (text.failed)
        abort();
    slice_copy_to(secret.text, buffer_slice(&text));
    return secret;
}
