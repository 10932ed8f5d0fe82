#include "cli/setup/nginx-site.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "cli/common/subprocess.h"
#include "cli/common/units.h"
#include "cli/setup/certificate.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/config/document.h"
#include "lib/http/url.h"
#include "lib/json/json-tree.h"

#define RELOAD_TIMEOUT (10 * SECOND)
#define LOOK_INTERVAL (100 * MSEC)

static const char example_site[] =
#include "nginx-site.inc"
    ;

/*
 * Asks this host's nginx, wherever the name leads. The certificate may be from an authority that
 * only the clients trust, and the request holds no secret.
 */
#define CURL \
    "curl", "--disable", "--silent", "--insecure", "--noproxy", "*", "--max-time", "5", \
        "--connect-to", "::127.0.0.1:"

static json_object *fetch(const char *url) {
    AUTO_BUFFER Buffer body = {0};

    subprocess_run((char *[]){CURL, "--url", (char *)url, NULL}, &body);
    return jtree_parse(buffer_slice(&body));
}

/* nginx answers for a name that it does not know too, with the certificate of another site. */
static const char *served_certificate_fault(const char *url) {
    AUTO_BUFFER Buffer pem = {0};
    Url parts;

    if (!url_parse(slice_of(url), &parts) || !slice_is(parts.scheme, "https"))
        return NULL;

    AUTO_FREE char *host = slice_dup(parts.authority.host);
    subprocess_run((char *[]){CURL, "--output", "/dev/null", "--write-out", "%{certs}", "--url",
                              (char *)url, NULL},
                   &pem);
    return certificate_fault(buffer_slice(&pem), host ?: "");
}

/* Whatever its settings, the relay answers a bare GET there with a JSON-RPC error. */
static bool relay_answers(const char *url) {
    AUTO_BUFFER Buffer endpoint = {0};

    buffer_printf(&endpoint, "%s/mcp", url);

    AUTO_JTREE json_object *answer = fetch(buffer_string(&endpoint));
    return *jtree_get_string(answer, "jsonrpc");
}

static bool portal_answers(const char *url) {
    AUTO_BUFFER Buffer metadata = {0};
    Url parts;

    if (!url_parse(slice_of(url), &parts))
        return false;
    buffer_printf(&metadata, "%.*s/.well-known/oauth-authorization-server%.*s",
                  (int)(strlen(url) - parts.path.size), url, SLICE_ARGS(parts.path));

    AUTO_JTREE json_object *answer = fetch(buffer_string(&metadata));
    return strcmp(jtree_get_string(answer, "issuer"), url) == 0;
}

static bool is_safe_in_quotes(const char *path) {
    if (text_is_printable(slice_of(path)) && !strpbrk(path, "\"\\$"))
        return true;
    log_error("nginx cannot be given the path %s; move the file to a plainer one", path);
    return false;
}

static void write_site(Buffer *out, const Authority *name, const Certificate *c) {
    Slice port = name->port.data ? name->port : SLICE("443");

    buffer_printf(out, "# Written by 'mcp-relay setup', which will not change it again.\n");
    for (Slice rest = slice_of(example_site), line; slice_split(&rest, '\n', &line);) {
        Slice directive = slice_trim(line);

        if (slice_starts_with(directive, SLICE("listen "))) {
            buffer_printf(out, "    listen %.*s ssl;\n", SLICE_ARGS(port));
            if (access("/proc/net/if_inet6", F_OK) == 0)
                buffer_printf(out, "    listen [::]:%.*s ssl;\n", SLICE_ARGS(port));
        } else if (slice_starts_with(directive, SLICE("server_name ")))
            buffer_printf(out, "    server_name %.*s;\n", SLICE_ARGS(name->host));
        else if (slice_starts_with(directive, SLICE("ssl_certificate ")))
            buffer_printf(out, "    ssl_certificate \"%s\";\n", c->path);
        else if (slice_starts_with(directive, SLICE("ssl_certificate_key ")))
            buffer_printf(out, "    ssl_certificate_key \"%s\";\n", c->key_path);
        else
            buffer_printf(out, "%.*s\n", SLICE_ARGS(line));
    }
}

static bool create_site(NginxSite *site, const Authority *name) {
    CLEANUP(certificate_clear) Certificate certificate = {0};
    AUTO_FREE char *host = slice_dup(name->host);
    AUTO_BUFFER Buffer text = {0};

    if (!host || !certificate_find(host, site->certificate, site->key, &certificate) ||
        !is_safe_in_quotes(certificate.path) || !is_safe_in_quotes(certificate.key_path))
        return false;
    write_site(&text, name, &certificate);

    int r =
        text.failed ? -ENOMEM : path_replace_file_with_mode(NGINX_SITE, buffer_slice(&text), 0644);
    site->has_written = r == 0;
    return r == 0 || log_errno(r, "cannot write " NGINX_SITE) == 0;
}

static bool keep_site(const NginxSite *site, const char *path, const Authority *name) {
    AUTO_BUFFER Buffer text = {0};
    int r = document_read_file(path, DOCUMENT_MAX, &text);

    if (r < 0)
        return log_errno(r, "cannot read %s", path) == 0;
    if (!memmem(buffer_string(&text), text.size, name->host.data, name->host.size)) {
        log_error("%s is there, and is not for %.*s; edit it, or move it away", path,
                  SLICE_ARGS(name->host));
        return false;
    }
    if (site->certificate && !strstr(buffer_string(&text), site->certificate))
        log_warning("%s is there and stays as it is, so --certificate has no effect", path);
    return true;
}

static bool exists(const char *path) {
    return lstat(path, &(struct stat){0}) == 0;
}

static bool nginx_accepts(Buffer *remarks) {
    return subprocess_run_capturing((char *[]){"nginx", "-t", "-q", NULL}, remarks);
}

/* If two sites have one name, nginx serves whichever comes first. Only its warning tells of that.
 */
static bool has_name_conflict(const Buffer *remarks, Slice host) {
    AUTO_BUFFER Buffer warning = {0};

    buffer_printf(&warning, "conflicting server name \"%.*s\"", SLICE_ARGS(host));
    return strstr(buffer_string(remarks), buffer_string(&warning));
}

static bool enable_site(NginxSite *site, const Authority *name) {
    AUTO_BUFFER Buffer remarks = {0};

    if (symlink(NGINX_SITE, NGINX_SITE_LINK) < 0)
        return log_errno(-errno, "cannot make " NGINX_SITE_LINK) == 0;
    site->has_enabled = true;

    bool is_accepted = nginx_accepts(&remarks);
    fputs(buffer_string(&remarks), stderr);
    if (!is_accepted)
        log_error("nginx refuses the new site");
    else if (has_name_conflict(&remarks, name->host))
        log_error("another site of nginx's has that name; add the relay to it (see "
                  "docs/reference/nginx.md), reload nginx, and run this again");
    else
        return true;
    return false;
}

bool nginx_site_ensure(NginxSite *site) {
    AUTO_BUFFER Buffer remarks = {0};
    Url url;

    if (!nginx_accepts(&remarks)) {
        fputs(buffer_string(&remarks), stderr);
        log_error("nginx refuses the configuration that it has; correct that first");
        return false;
    }
    if (relay_answers(site->url) && !served_certificate_fault(site->url)) {
        log_info("nginx serves the relay at %s already, so its sites and certificates stay",
                 site->url);
        return true;
    }
    if (!url_parse(slice_of(site->url), &url) || url.path.size > 0 ||
        !slice_is(url.scheme, "https")) {
        log_error("nginx does not serve the relay at %s, and only a site for https with no path "
                  "can be written here; see docs/reference/nginx.md",
                  site->url);
        return false;
    }
    if (exists(NGINX_SITE_LINK))
        return keep_site(site, NGINX_SITE_LINK, &url.authority);
    if ((exists(NGINX_SITE) ? keep_site(site, NGINX_SITE, &url.authority)
                            : create_site(site, &url.authority)) &&
        enable_site(site, &url.authority))
        return true;
    nginx_site_undo(site);
    return false;
}

void nginx_site_undo(NginxSite *site) {
    if (site->has_enabled && unlink(NGINX_SITE_LINK) < 0)
        log_errno(-errno, "cannot remove " NGINX_SITE_LINK);
    if (site->has_written && unlink(NGINX_SITE) < 0)
        log_errno(-errno, "cannot remove " NGINX_SITE);
    site->has_enabled = site->has_written = false;
}

static bool is_served(const char *url) {
    return portal_answers(url) && !served_certificate_fault(url);
}

bool nginx_site_serve(const NginxSite *site) {
    if (!site->has_enabled && is_served(site->url))
        return true;
    if (!unit_control("reload-or-restart", "nginx.service"))
        return false;
    /* A reload is only a signal, and fails in silence if the port is taken. */
    for (usec_t end = clock_now() + RELOAD_TIMEOUT; clock_now() < end; usleep(LOOK_INTERVAL))
        if (is_served(site->url))
            return true;

    if (!portal_answers(site->url)) {
        log_error("the portal does not answer at %s when nginx is asked on 127.0.0.1; see "
                  "/var/log/nginx/error.log, and run this again",
                  site->url);
        return false;
    }
    /* A proxy in front may have the certificate that people see. */
    log_warning("the certificate that nginx serves at %s %s", site->url,
                served_certificate_fault(site->url) ?: "has come late");
    return true;
}
