/* Encodes proxy credentials for the egress. This is a separate file because it needs libcrypto. */
#include "lib/contract/egress.h"

#include <errno.h>

#include "lib/base/base64.h"
#include "lib/base/text.h"

static void write_basic_credentials(Buffer *out, Slice userinfo) {
    AUTO_BUFFER Buffer plain = {0};

    for (char byte; userinfo.size > 0;)
        if (userinfo.size >= 3 && userinfo.data[0] == '%' &&
            hex_parse((Slice){userinfo.data + 1, 2}, &byte)) {
            buffer_append_char(&plain, byte);
            slice_take(&userinfo, 3);
        } else
            buffer_append(&plain, slice_take(&userinfo, 1));
    if (!strchr(buffer_string(&plain), ':'))
        buffer_append_char(&plain, ':');
    base64_encode(out, buffer_slice(&plain), BASE64_PADDED);
    out->failed |= plain.failed;
}

int proxy_variables_encode(char **env, bool *has_changed) {
    for (char **variable = env; variable && *variable; variable++) {
        AUTO_BUFFER Buffer encoded = {0};
        ProxyUrl url;

        if (!proxy_variable_is_for_egress(*variable) ||
            strncasecmp(*variable, "no_proxy=", strlen("no_proxy=")) == 0 ||
            !proxy_url_parse(strchr(*variable, '=') + 1, &url) || !url.userinfo.data)
            continue;
        buffer_append(&encoded, (Slice){*variable, (size_t)(url.userinfo.data - *variable)});
        write_basic_credentials(&encoded, url.userinfo);
        buffer_append(&encoded, slice_of(url.userinfo.data + url.userinfo.size));
        if (encoded.failed)
            return -ENOMEM;
        free(*variable);
        *variable = buffer_take(&encoded);
        *has_changed = true;
    }
    return 0;
}
