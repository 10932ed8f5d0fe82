#include "cli/run/nginx.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/resource.h>

#include "lib/base/log.h"
#include "lib/base/path.h"

/* Each stream takes two connections: one to the client, and one to the front. */
#define CONNECTIONS_MAX 20000

static const char location_snippet[] =
#include "nginx-location.inc"
    ;

int nginx_find(char **path) {
    if (path_find_command("nginx", getenv("PATH"), NULL, path) == 0 ||
        path_find_command("nginx", "/usr/local/sbin:/usr/sbin:/sbin", NULL, path) == 0)
        return 0;
    log_error("nginx is not installed; on Debian, 'apt install nginx' does that");
    return -ENOENT;
}

/* Under root, the workers face the network as an unprivileged user, if there is one. */
static const struct passwd *find_user(void) {
    return getpwnam("www-data") ?: getpwnam("nobody");
}

bool nginx_let_in(const Workspace *w, const char *socket) {
    AUTO_FREE char *path = path_join(w->path, socket);
    const struct passwd *user = geteuid() == 0 ? find_user() : NULL;

    return path && user && chown(path, user->pw_uid, user->pw_gid) == 0;
}

static void write_user(Buffer *out, const Workspace *w) {
    bool are_open = nginx_let_in(w, FRONT_SOCKET) && nginx_let_in(w, STATUS_SOCKET);
    const struct passwd *user = find_user();
    const struct group *group = user ? getgrgid(user->pw_gid) : NULL;

    if (are_open && group)
        buffer_printf(out, "user %s %s;\n", user->pw_name, group->gr_name);
    else
        buffer_printf(out, "user root;\n");
}

static void write_metrics_site(Buffer *out, const Address *address) {
    buffer_printf(out,
                  "    server {\n"
                  "        listen %s:%s;\n"
                  "        location / { return 404; }\n"
                  "        location = /metrics {\n"
                  "            fastcgi_param MCP_RELAY_STATUS_OPEN 1;\n"
                  "            fastcgi_param REQUEST_METHOD $request_method;\n"
                  "            fastcgi_param DOCUMENT_URI $uri;\n"
                  "            fastcgi_pass mcp_relay_status;\n"
                  "        }\n"
                  "    }\n",
                  address->numeric, address->port);
}

int nginx_prepare(const Workspace *w, const Address *address, const Address *metrics,
                  char *const *proxies) {
    static const char *const temporary[] = {"client_body", "fastcgi", "proxy", "scgi", "uwsgi"};
    AUTO_BUFFER Buffer text = {0};
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    if (geteuid() == 0)
        write_user(&text, w);
    buffer_printf(&text,
                  "daemon off;\n"
                  "worker_processes 1;\n"
                  "worker_shutdown_timeout 2s;\n"
                  "pid " NGINX_PID_FILE ";\n"
                  "error_log stderr warn;\n"
                  "events { worker_connections %u; multi_accept on; }\n"
                  "http {\n"
                  "    access_log off;\n"
                  "    server_tokens off;\n"
                  "    large_client_header_buffers 2 32k;\n"
                  "    keepalive_requests 1000000;\n",
                  (unsigned)MIN(files.rlim_cur, CONNECTIONS_MAX));
    for (size_t i = 0; i < ELEMENTSOF(temporary); i++)
        buffer_printf(&text, "    %s_temp_path temporary;\n", temporary[i]);
    for (char *const *proxy = proxies; proxy && *proxy; proxy++)
        buffer_printf(&text, "    set_real_ip_from %s;\n", *proxy);
    if (proxies)
        buffer_printf(&text, "    real_ip_header X-Forwarded-For;\n    real_ip_recursive on;\n");
    buffer_printf(
        &text,
        "    upstream mcp_relay {\n"
        "        server unix:%s/" FRONT_SOCKET " max_fails=0;\n"
        "        keepalive 128;\n"
        "        keepalive_requests 1000000;\n"
        "    }\n"
        "    upstream mcp_relay_status { server unix:%s/" STATUS_SOCKET " max_fails=0; }\n"
        "    upstream mcp_relay_portal { server unix:%s/" PORTAL_SOCKET " max_fails=0; }\n"
        "    server {\n"
        "        listen %s:%s backlog=%d;\n"
        "        server_name %s;\n"
        "        fastcgi_read_timeout 24d;\n"
        "        send_timeout 1h;\n"
        "        underscores_in_headers on;\n"
        "        ignore_invalid_headers off;\n"
        "        location / {\n"
        "            fastcgi_param MCP_RELAY_ALL_HEADERS 1;\n%s"
        "        }\n"
        "    }\n",
        w->path, w->path, w->path, address->numeric, address->port, SOMAXCONN,
        address->is_any ? "_" : address->name, location_snippet);
    if (*metrics->port)
        write_metrics_site(&text, metrics);
    buffer_printf(&text, "}\n");
    return workspace_write(w, NGINX_CONFIG, &text);
}
