#include "lib/html/page.h"

#include "lib/base/base64.h"
#include "lib/base/digest.h"
#include "lib/base/text.h"
#include "lib/json/json-writer.h"

static const Template shared[] = {
#include "templates-html.inc"
    {0}};

typedef struct Page {
    const Template *own;
    const char *name;
} Page;

static const char *find(const void *page, Slice name) {
    const Page *p = page;

    if (slice_is(name, "content"))
        return template_find(p->own, slice_of(p->name));
    return template_find(p->own, name) ?: template_find(shared, name);
}

void page_write(Buffer *out, const Template *own, const char *name, json_object *data) {
    template_write(out, template_find(shared, SLICE("layout")), data, find, &(Page){own, name});
}

static void write_hash(Buffer *out, const char *template) {
    Digest digest = digest_of(slice_of(template_find(shared, slice_of(template))));

    buffer_printf(out, "; %s-src 'sha256-", template);
    base64_encode(out, digest_slice(&digest), BASE64_PADDED);
    buffer_append_char(out, '\'');
}

void page_write_headers(Buffer *out, bool redirects_off_site) {
    buffer_printf(out, "Content-Security-Policy: default-src 'none'");
    write_hash(out, "style");
    write_hash(out, "script");
    buffer_printf(out,
                  "; base-uri 'none'; frame-ancestors 'none'%s\r\n"
                  "X-Frame-Options: DENY\r\nX-Content-Type-Options: nosniff\r\nReferrer-Policy: "
                  "same-origin\r\n",
                  redirects_off_site ? "" : "; form-action 'self'");
}

void page_put_url(json_object *data, const char *url) {
    AUTO_BUFFER Buffer entry = {0}, encoded = {0};

    jwrite_to(&entry, J_OBJECT(NULL, J_STRING("name", "relay"), J_STRING("type", "http"),
                               J_STRING("url", url)));
    base64_encode(&encoded, buffer_slice(&entry), BASE64_PADDED);
    jtree_put_bytes(data, "url", slice_of(url));
    jtree_put_bytes(data, "vscode", buffer_slice(&entry));
    jtree_put_bytes(data, "cursor", buffer_slice(&encoded));
}
