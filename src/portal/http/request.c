#include "portal/http/request.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/contract/portal.h"
#include "lib/html/page.h"
#include "lib/http/form.h"

static const Template templates[] = {
#include "templates-portal.inc"
    {0}};

bool portal_request_open(PortalRequest *req, int fd) {
    char part[4096];

    *req = (PortalRequest){.data = scratch_object()};
    if (fcntl(fd, F_SETFL, 0) < 0 || FCGX_Init() != 0 || FCGX_InitRequest(&req->fcgi, -1, 0) != 0)
        return false;

    /* Makes libfcgi read from `fd`, by presenting it as a kept-alive connection. */
    req->fcgi.ipcFd = fd;
    req->fcgi.keepConnection = true;
    if (FCGX_Accept_r(&req->fcgi) < 0)
        return false;
    req->fcgi.keepConnection = false;

    for (char **param = req->fcgi.envp; *param; param++) {
        Slice value = slice_of(*param), name;

        slice_split(&value, '=', &name);
        request_head_take_param(&req->head, name, value);
    }
    request_head_finish(&req->head);
    req->path = slice_skip(req->head.route, strlen(PORTAL_PATH));
    req->is_post = slice_is(req->head.method, "POST");
    for (int size; req->body.size <= PORTAL_BODY_MAX &&
                   (size = FCGX_GetStr(part, sizeof part, req->fcgi.in)) > 0;)
        buffer_append(&req->body, (Slice){part, (size_t)size});
    return !req->body.failed;
}

void portal_request_close(PortalRequest *req) {
    FCGX_Finish_r(&req->fcgi);
    buffer_clear(&req->body);
    buffer_clear(&req->headers);
}

static const char *if_printable(const char *text) {
    return text && text_is_printable(slice_of(text)) ? text : "";
}

const char *portal_request_secret_field(const PortalRequest *req, const char *name) {
    return scratch_take(form_get(req->is_post ? buffer_slice(&req->body) : req->head.query, name))
               ?: "";
}

const char *portal_request_field(const PortalRequest *req, const char *name) {
    return if_printable(portal_request_secret_field(req, name));
}

const char *portal_request_query(const PortalRequest *req, const char *name) {
    return if_printable(scratch_take(form_get(req->head.query, name)));
}

const char *portal_request_trimmed_field(const PortalRequest *req, const char *name) {
    return scratch_take(slice_dup(slice_trim(slice_of(portal_request_field(req, name)))));
}

Buffer portal_request_query_without(const PortalRequest *req, char *const *globs) {
    Buffer query = {0};

    buffer_append_char(&query, '?');
    for (Slice rest = req->head.query, pair; rest.size > 0;) {
        slice_split(&rest, '&', &pair);

        const char *name = scratch_take(slice_dup(pair));
        name = scratch_printf("%.*s", (int)strcspn(name, "="), name);
        if (!strv_find_glob(globs, name, 0) && !name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")])
            form_add(&query, name, portal_request_query(req, name));
    }
    return query;
}

size_t portal_request_cookies_size(const PortalRequest *req) {
    return strlen(FCGX_GetParam("HTTP_COOKIE", req->fcgi.envp) ?: "");
}

static bool is_https(void) {
    return slice_is(portal_settings.public.scheme, "https");
}

/* Cookies ignore ports, so the name tells relays apart. No other host can set a __Host- cookie. */
static const char *cookie_name(const char *name) {
    return scratch_printf("%s%s-%.8s", is_https() ? "__Host-" : "", name,
                          scratch_hash(portal_settings.public_url));
}

const char *portal_request_cookie(const PortalRequest *req, const char *name) {
    const char *wanted = cookie_name(name);

    for (char **param = req->fcgi.envp; *param; param++) {
        Slice rest = slice_of(*param), value, key;

        for (bool is_cookie = slice_eat(&rest, SLICE("HTTP_COOKIE="));
             is_cookie && rest.size > 0;) {
            slice_split(&rest, ';', &value);
            if (slice_split(&value, '=', &key) && slice_is(slice_trim(key), wanted))
                return if_printable(scratch_take(slice_dup(value)));
        }
    }
    return "";
}

void portal_request_set_cookie(PortalRequest *req, const char *name, const char *value,
                               int64_t seconds) {
    buffer_printf(&req->headers, "Set-Cookie: %s=%s; HttpOnly; SameSite=Lax; Path=%s%s\r\n",
                  cookie_name(name), value ?: "", is_https() ? "/; Secure" : portal_path_of("/"),
                  value && seconds == 0
                      ? ""
                      : scratch_printf("; Max-Age=%s", scratch_number(value ? seconds : 0)));
}

static void respond(PortalRequest *req, int status, const char *type, Slice body) {
    page_write_headers(&req->headers, req->redirects_off_site);
    if (req->headers.failed || req->has_answered)
        return;
    req->has_answered = true;
    FCGX_FPrintF(
        req->fcgi.out,
        "Status: %d\r\nContent-Type: %s\r\nContent-Length: %d\r\nCache-Control: no-store\r\n%s\r\n",
        status, type, (int)body.size, req->headers.data);
    if (!slice_is(req->head.method, "HEAD") && body.size > 0)
        FCGX_PutStr(body.data, (int)body.size, req->fcgi.out);
}

void portal_request_page(PortalRequest *req, int status, const char *template, const char *title) {
    Buffer page = {0};

    jtree_put_string(req->data, "title", title);
    jtree_put_string(req->data, "base", portal_path_of(""));
    page_write(&page, templates, template, req->data);
    respond(req, status, "text/html; charset=utf-8", slice_of(scratch_take_buffer(&page)));
}

void portal_request_json(PortalRequest *req, int status, json_object *value) {
    /* JSON endpoints ignore cookies, so any origin may call them. */
    buffer_printf(&req->headers, "Access-Control-Allow-Origin: *\r\nPragma: no-cache\r\n");
    respond(req, status, "application/json",
            value ? slice_of(scratch_json_text(value)) : SLICE_NONE);
}

void portal_request_download(PortalRequest *req, const char *name, const char *type,
                             const Buffer *content) {
    buffer_printf(&req->headers, "Content-Disposition: attachment; filename=\"%s\"\r\n", name);
    req->headers.failed |= content->failed;
    respond(req, 200, type, buffer_slice(content));
}

void portal_request_repeat_redirect(PortalRequest *req, const char *headers) {
    buffer_printf(&req->headers, "%s", headers);
    req->redirect = scratch_printf("%s", buffer_string(&req->headers));
    /* 303, since after a 307 a browser would repost the form, password included. */
    respond(req, 303, "text/plain", SLICE_NONE);
}

void portal_request_redirect(PortalRequest *req, const char *url) {
    portal_request_repeat_redirect(req, scratch_printf("Location: %s\r\n", if_printable(url)));
}

void portal_request_refuse(PortalRequest *req, int status, const char *title, const char *format,
                           ...) {
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    jtree_put_string(req->data, "text", text);
    jtree_put_bool(req->data, "isNarrow", true);
    portal_request_page(req, status, "message", title);
}
