#include "lib/config/database-url.h"

#include <fnmatch.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/http/url.h"

#define SYSTEM_CERTIFICATES "/etc/ssl/certs/ca-certificates.crt"

/* Existing percent-escapes are kept. */
static void write_userinfo(Buffer *out, Slice userinfo) {
    bool has_password = false;

    for (size_t i = 0; i < userinfo.size; i++) {
        char c = userinfo.data[i];
        bool is_escape = c == '%' && i + 2 < userinfo.size &&
                         hex_digit_value(userinfo.data[i + 1]) >= 0 &&
                         hex_digit_value(userinfo.data[i + 2]) >= 0;

        if (is_escape || (c == ':' && !has_password) || (c && !strchr(":/?#@[]%&= ", c)))
            buffer_append_char(out, c);
        else
            buffer_printf(out, "%%%02X", (unsigned)c);
        has_password |= c == ':';
    }
}

/* The last "@" ends the userinfo, unless it is in the query of a URL that has no userinfo. */
static const char *find_host(const char *authority) {
    const char *at = strrchr(authority, '@');

    while (at &&
           fnmatch("*/*\\?*@(user|password|application_name|options)=*",
                   strndupa(authority, MIN((size_t)(at - authority), 4 * KIB)), FNM_EXTMATCH) == 0)
        at = memrchr(authority, '@', (size_t)(at - authority));
    return at ? at + 1 : authority;
}

static bool is_on_this_host(const char *host, Slice query) {
    Slice given = url_query_get(query, "host"),
          name = given.data ? given : (Slice){host, strcspn(host, "/?")};
    AUTO_FREE char *text = slice_dup(name);

    return text && !strchr(text, ',') &&
           MATCHES_ANY(text, "", "/*", "%2[Ff]*", ":*", "localhost", "localhost:*",
                       "127.*.*.[0-9]*", "[[]::1]*");
}

char *database_url_complete(Document *d, const char *key, Slice place, const char *url) {
    AUTO_BUFFER Buffer out = {0};

    if (!MATCHES_ANY(url, "postgresql://*", "postgres://*")) {
        document_error(d, place,
                       "%s must be a URL such as "
                       "\"postgresql://relay:${DATABASE_PASSWORD}@db.example.com/relay\"",
                       key);
        return NULL;
    }

    const char *authority = strstr(url, "://") + 3, *host = find_host(authority),
               *mark = strchr(host, '?');
    Slice query = slice_of(mark ? mark + 1 : NULL), mode = url_query_get(query, "sslmode");
    bool is_local = is_on_this_host(host, query),
         verifies = mode.data ? slice_starts_with(mode, SLICE("verify-")) : !is_local;

    buffer_append(&out, (Slice){url, (size_t)(authority - url)});
    if (host > authority) {
        write_userinfo(&out, (Slice){authority, (size_t)(host - authority - 1)});
        buffer_append_char(&out, '@');
    }
    buffer_append(&out, slice_of(host));
    if (verifies && !mode.data)
        buffer_printf(&out, "%csslmode=verify-full", mark ? '&' : '?');
    if (verifies && !url_query_get(query, "sslrootcert").data)
        buffer_printf(&out, "&sslrootcert=" SYSTEM_CERTIFICATES);
    if (!is_local && mode.data && !slice_is(mode, "verify-full"))
        document_warning(d, place,
                         "with that sslmode, another host can pass for the database, and make "
                         "tokens; use verify-full");

    char *result = buffer_take(&out);
    document_allocated(d, result);
    return result;
}
