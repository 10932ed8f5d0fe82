#include "front/auth/header-env.h"

#include "lib/base/text.h"

#define VALUE_MAX (4 * KIB)

static const char *fault_of(Slice credential, Slice value, bool repeated) {
    if (value.size == 0)
        return "is missing, and this server needs it";
    if (repeated)
        return "has two values";
    if (value.size > VALUE_MAX || !text_is_printable(value))
        return "must be at most 4096 printable bytes";
    if (credential.size > 0 && memmem(value.data, value.size, credential.data, credential.size))
        return "goes to the server, and so must not hold the relay's own token; send that in "
               "Authorization";
    return NULL;
}

bool header_env_collect(HttpRequest *r, const Identity *identity, const CatalogEntry *server,
                        bool may_be_missing, Buffer *out) {
    for (char **name = server->headers; name && *name; name++) {
        bool repeated;
        Slice value = slice_trim(
            request_head_find_header(http_request_params(r), slice_of(*name), &repeated));
        const char *fault = fault_of(identity->credential, value, repeated);

        if (value.size == 0 && may_be_missing)
            continue;
        if (fault) {
            log_limited("refused a request for server \"%s\" (headerEnv): the header %s %s",
                        server->name, *name, fault);
            http_request_refuse(r, HTTP_BAD_REQUEST, "Bad request: the header %s %s", *name, fault);
            return false;
        }
        if (!caller_find_header(buffer_slice(out), *name).data)
            buffer_printf(out, "%s:%.*s\n", *name, SLICE_ARGS(value));
    }
    return true;
}
