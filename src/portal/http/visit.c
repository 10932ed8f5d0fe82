#include "portal/http/visit.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "pages/page.h"
#include "protocol/http/form.h"
#include "protocol/link/portal-link.h"

static const Template templates[] = {
#include "templates-portal.inc"
    {0}};

bool visit_open(Visit *v, int fd) {
    char part[4096];

    *v = (Visit){.data = scratch_object()};
    if (fcntl(fd, F_SETFL, 0) < 0 || FCGX_Init() != 0 || FCGX_InitRequest(&v->fcgi, -1, 0) != 0)
        return false;

    /* libfcgi reads the next request from a connection that it takes to have been kept. */
    v->fcgi.ipcFd = fd;
    v->fcgi.keepConnection = true;
    if (FCGX_Accept_r(&v->fcgi) < 0)
        return false;
    v->fcgi.keepConnection = false;

    for (char **param = v->fcgi.envp; *param; param++) {
        Slice value = slice_of(*param), name;

        slice_split(&value, '=', &name);
        head_take_param(&v->head, name, value);
    }
    head_finish(&v->head);
    v->path = slice_skip(v->head.route, strlen(PORTAL_PATH));
    v->is_post = slice_is(v->head.method, "POST");
    for (int size;
         v->body.size <= VISIT_BODY_MAX && (size = FCGX_GetStr(part, sizeof part, v->fcgi.in)) > 0;)
        buffer_append(&v->body, (Slice){part, (size_t)size});
    return !v->body.failed;
}

void visit_close(Visit *v) {
    FCGX_Finish_r(&v->fcgi);
    buffer_clear(&v->body);
    buffer_clear(&v->headers);
}

static const char *if_printable(const char *text) {
    return text && text_is_printable(slice_of(text)) ? text : "";
}

const char *visit_secret_field(const Visit *v, const char *name) {
    return scratch_take(form_get(v->is_post ? buffer_slice(&v->body) : v->head.query, name)) ?: "";
}

const char *visit_field(const Visit *v, const char *name) {
    return if_printable(visit_secret_field(v, name));
}

const char *visit_query(const Visit *v, const char *name) {
    return if_printable(scratch_take(form_get(v->head.query, name)));
}

static bool is_https(void) {
    return slice_is(plan.public.scheme, "https");
}

/* Cookies know no ports, so the name tells relays apart. No other host can set one with __Host-. */
static const char *cookie_name(const char *name) {
    return scratch_printf("%s%s-%.8s", is_https() ? "__Host-" : "", name,
                          scratch_hash(plan.public_url));
}

const char *visit_cookie(const Visit *v, const char *name) {
    const char *wanted = cookie_name(name);

    for (char **param = v->fcgi.envp; *param; param++) {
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

void visit_set_cookie(Visit *v, const char *name, const char *value, int64_t seconds) {
    buffer_printf(&v->headers, "Set-Cookie: %s=%s; HttpOnly; SameSite=Lax; Path=%s%s\r\n",
                  cookie_name(name), value ?: "", is_https() ? "/; Secure" : plan_path_of("/"),
                  value && seconds == 0
                      ? ""
                      : scratch_printf("; Max-Age=%s", scratch_number(value ? seconds : 0)));
}

static void respond(Visit *v, int status, const char *type, Slice body) {
    page_write_headers(&v->headers, v->leads_away);
    if (v->headers.failed || v->has_answered)
        return;
    v->has_answered = true;
    FCGX_FPrintF(
        v->fcgi.out,
        "Status: %d\r\nContent-Type: %s\r\nContent-Length: %d\r\nCache-Control: no-store\r\n%s\r\n",
        status, type, (int)body.size, v->headers.data);
    if (!slice_is(v->head.method, "HEAD") && body.size > 0)
        FCGX_PutStr(body.data, (int)body.size, v->fcgi.out);
}

void visit_page(Visit *v, int status, const char *template, const char *title) {
    Buffer page = {0};

    json_put_string(v->data, "title", title);
    json_put_string(v->data, "base", plan_path_of(""));
    page_write(&page, templates, template, v->data);
    respond(v, status, "text/html; charset=utf-8", slice_of(scratch_take_buffer(&page)));
}

void visit_json(Visit *v, int status, json_object *value) {
    /* No cookie counts where JSON is the answer, so any page may ask. */
    buffer_printf(&v->headers, "Access-Control-Allow-Origin: *\r\nPragma: no-cache\r\n");
    respond(v, status, "application/json", value ? slice_of(scratch_json_text(value)) : SLICE_NONE);
}

void visit_download(Visit *v, const char *name, const char *type, const Buffer *content) {
    buffer_printf(&v->headers, "Content-Disposition: attachment; filename=\"%s\"\r\n", name);
    v->headers.failed |= content->failed;
    respond(v, 200, type, buffer_slice(content));
}

void visit_redirect(Visit *v, const char *url) {
    /* After a 307, a browser would post the password on. */
    buffer_printf(&v->headers, "Location: %s\r\n", if_printable(url));
    respond(v, 303, "text/plain", SLICE_NONE);
}

void visit_refuse(Visit *v, int status, const char *title, const char *format, ...) {
    char text[2048];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_put_string(v->data, "text", text);
    json_put_bool(v->data, "isNarrow", true);
    visit_page(v, status, "message", title);
}
