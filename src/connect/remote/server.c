#include "connect/remote/server.h"

#include <errno.h>

#include "lib/base/strv.h"

#include "lib/contract/connect.h"
#include "lib/http/url.h"

/* A shorter secret would match ordinary text. */
#define SECRET_SIZE_MIN 6

int remote_server_init(RemoteServer *s, const char *url, char *const *headers,
                       size_t max_message_size) {

    AUTO_BUFFER Buffer origin = {0};

    url_write_origin(&origin, slice_of(url));
    *s = (RemoteServer){strdup(url), .max_message_size = max_message_size,
                        .origin = buffer_take(&origin)};
    param_rules_init(&s->param_rules);
    if (!s->url || !s->origin)
        return -ENOMEM;

    int r = connect_list_url_secrets(url, &s->secrets);
    for (; r == 0 && headers && *headers; headers++) {
        Slice value = slice_of(*headers), name;

        slice_split(&value, ':', &name);
        if (!connect_sets_header(name))
            r = strv_push(&s->headers, slice_of(*headers))
                    ?: connect_list_header_secrets(value.data, &s->secrets);
    }
    return r;
}

void remote_server_clear(RemoteServer *s) {
    login_free(&s->login);
    if (s->param_rules.all.next)
        param_rules_clear(&s->param_rules);
    strv_clear(&s->headers);
    strv_clear(&s->secrets);
    free(s->url);
    free(s->origin);
    free(s->dpop_nonce);
}

bool remote_server_has_fixed_credentials(const RemoteServer *s) {

    for (char **header = s->headers; header && *header; header++)
        if (strncasecmp(*header, "Authorization:", strlen("Authorization:")) == 0)
            return true;
    return url_find_userinfo(s->url).size > 0;
}

static void mask(Buffer *text, Slice secret) {
    for (char *found = text->data; secret.size >= SECRET_SIZE_MIN && found &&
                                   (found = memmem(found, text->size - (size_t)(found - text->data),
                                                   secret.data, secret.size));
         found += secret.size)
        memset(found, '*', secret.size);
}

void remote_server_mask(const RemoteServer *s, Buffer *text) {
    for (char **secret = s->secrets; secret && *secret; secret++)
        mask(text, slice_of(*secret));
    if (s->login) {
        mask(text, jtree_get_bytes(login_grant(s->login), "accessToken"));
        mask(text, jtree_get_bytes(login_grant(s->login), "refreshToken"));
    }
}
