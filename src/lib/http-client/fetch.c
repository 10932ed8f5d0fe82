#include "lib/http-client/fetch.h"

#define DOCUMENT_MAX MIB
#define TIMEOUT_SECONDS 10L
#define REDIRECTIONS_MAX 5
#define UNTRUSTED_DOCUMENT_MAX (10 * KIB)
#define UNTRUSTED_TIMEOUT_SECONDS 5L

typedef struct Download {
    Buffer *body;
    size_t limit;
} Download;

static size_t on_data(char *data, size_t size, size_t count, void *download) {
    const Download *d = download;

    buffer_append(d->body, (Slice){data, size * count});
    return d->body->failed || d->body->size > d->limit ? 0 : size * count;
}

/* Returns the target of a redirect, or NULL. */
static char *fetch_once(const HttpClientRequest *request, HttpDocument *f, Buffer *problem) {
    CLEANUP(easy_clear) CurlEasy e = {0};
    Download d = {&f->body, .limit = request->is_untrusted ? UNTRUSTED_DOCUMENT_MAX : DOCUMENT_MAX};

    http_document_clear(f);
    buffer_reset(problem);
    buffer_printf(problem, "%.200s: ", request->url);
    if (!target_is_secure(request->url) || easy_init(&e, request) < 0) {
        buffer_printf(problem, "%s", e.curl ? "out of memory" : "it is no https URL");
        return NULL;
    }
    curl_easy_setopt(e.curl, CURLOPT_TIMEOUT,
                     request->is_untrusted ? UNTRUSTED_TIMEOUT_SECONDS : TIMEOUT_SECONDS);
    curl_easy_setopt(e.curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(e.curl, CURLOPT_WRITEDATA, &d);
    if (target_is_loopback(request->url))
        curl_easy_setopt(e.curl, CURLOPT_PROXY, "");

    CURLcode code = curl_easy_perform(e.curl);
    if (code == CURLE_WRITE_ERROR) {
        buffer_printf(problem, "it is larger than %zu bytes", d.limit);
    } else if (code != CURLE_OK) {
        easy_explain(problem, &e, code);
    } else {
        const char *nonce = easy_header(&e, "DPoP-Nonce");

        easy_write_headers(&f->challenge, &e, "WWW-Authenticate");
        f->dpop_nonce = nonce ? strdup(nonce) : NULL;
        buffer_printf(problem, "status %ld", f->status = easy_status(&e));
    }
    return f->status != 0 && easy_location(&e) ? strdup(easy_location(&e)) : NULL;
}

static void (*before_fetch)(void);

void http_fetch_call_first(void (*function)(void)) {
    before_fetch = function;
}

bool http_fetch(const HttpClientRequest *first, HttpDocument *f, Buffer *problem) {
    AUTO_FREE char *url = NULL;
    HttpClientRequest request = *first;

    if (before_fetch)
        before_fetch();
    for (int n = 0;; n++) {
        AUTO_FREE char *next = fetch_once(&request, f, problem);

        if (!next || request.body.data || request.is_untrusted || n == REDIRECTIONS_MAX ||
            !target_may_follow(request.url, next))
            return f->status / 100 == 2;
        free(url);
        request.url = url = TAKE_PTR(next);
    }
}

void http_document_clear(HttpDocument *f) {
    buffer_clear(&f->body);
    buffer_clear(&f->challenge);
    free(f->dpop_nonce);
    *f = (HttpDocument){0};
}

json_object *http_document_json(const HttpDocument *f) {
    AUTO_JTREE json_object *value = jtree_parse(slice_trim(buffer_slice(&f->body)));

    return json_object_is_type(value, json_type_object) ? TAKE_PTR(value) : NULL;
}
