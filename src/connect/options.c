#include "connect/options.h"

#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "connect/bridge/pool-channel.h"
#include "lib/auth/jws.h"
#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/config/settings.h"
#include "lib/contract/connect.h"
#include "lib/http-client/target.h"
#include "lib/http/url.h"

typedef enum Kind {
    KIND_TEXT = 256,
    KIND_SECRET,
    KIND_KEY,
    KIND_PORT,
    KIND_FLAG,
    KIND_HEADER,
    KIND_PARAM,
    KIND_TIME,
    KIND_SIZE,
    KIND_ENTRY
} Kind;

static const struct option options[] = {
    {"client-id", required_argument, NULL, KIND_TEXT},
    {"client-metadata-url", required_argument, NULL, KIND_TEXT},
    {"scope", required_argument, NULL, KIND_TEXT},
    {"assertion-file", required_argument, NULL, KIND_TEXT},
    {"id-token-file", required_argument, NULL, KIND_TEXT},
    {"idp-token-url", required_argument, NULL, KIND_TEXT},
    {"idp-client-id", required_argument, NULL, KIND_TEXT},
    {"issuer", required_argument, NULL, KIND_TEXT},
    {"param", required_argument, NULL, KIND_PARAM},
    {"client-secret-file", required_argument, NULL, KIND_SECRET},
    {"client-key-file", required_argument, NULL, KIND_KEY},
    {"redirect-port", required_argument, NULL, KIND_PORT},
    {"client-credentials", no_argument, NULL, KIND_FLAG},
    {"header", required_argument, NULL, KIND_HEADER},
    {"timeout", required_argument, NULL, KIND_TIME},
    {"max-message-size", required_argument, NULL, KIND_SIZE},
    {CONNECT_ENTRY_OPTION, no_argument, NULL, KIND_ENTRY},
    {"help", no_argument, NULL, 'h'},
    {0},
};

/* The settings keys of the KIND_TEXT options, in the same order as in options[]. */
static const char *const text_keys[] = {
    "clientId",    "clientMetadataUrl", "scope",       "assertionFile",
    "idTokenFile", "idpTokenUrl",       "idpClientId", "issuer"};

#define MISUSE(format, ...) \
    (pool_channel_fail(format "; see 'mcp-relay connect --help'", ##__VA_ARGS__), EX_USAGE)

/* Error messages name the header but never its value, which may be a secret. */
static int add_header(ConnectOptions *o, Slice name, Slice value) {
    AUTO_BUFFER Buffer line = {0};

    if (!header_name_is_valid(name))
        return MISUSE("a header must be like 'NAME: VALUE', with no space in its name");
    if (!text_is_printable(slice_trim(value)))
        return MISUSE("the header %.*s has a line end or another control character in it",
                      SLICE_ARGS(name));
    buffer_printf(&line, "%.*s: %.*s", SLICE_ARGS(name), SLICE_ARGS(slice_trim(value)));
    return line.failed || strv_push(&o->headers, buffer_slice(&line)) < 0 ? EXIT_FAILURE : -1;
}

/* In the value, `mark`, a name and '}' expand to that environment variable. */
static int take_header(ConnectOptions *o, Slice rest, Slice mark, const char *if_unset) {
    AUTO_BUFFER Buffer value = {0};
    Slice name, variable;

    if (!slice_split(&rest, ':', &name))
        return MISUSE("a header must be like 'NAME: VALUE'");
    while (rest.size > 0) {
        if (!slice_eat(&rest, mark)) {
            buffer_append(&value, slice_take(&rest, 1));
            continue;
        }

        const char *found =
            slice_split(&rest, '}', &variable) ? strv_env_get(environ, variable) : NULL;
        if (!found && variable.size > 0 && memchr(variable.data, ':', variable.size))
            return MISUSE("the header %.*s: only ${NAME} is replaced, with no default",
                          SLICE_ARGS(name));
        if (!found) {
            pool_channel_fail(
                "the header %.*s needs ${%.*s}, which %s", SLICE_ARGS(name),
                SLICE_ARGS(slice_head(variable, strspn(variable.data, VARIABLE_CHARACTERS))),
                if_unset);
            return EX_USAGE;
        }
        buffer_append(&value, slice_trim(slice_of(found)));
    }
    return add_header(o, slice_trim(name), buffer_slice(&value));
}

static int take_file(ConnectOptions *o, Kind kind, const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER Buffer bytes = {0};
    int r = fd < 0 ? -errno : buffer_read_fd(&bytes, fd, 64 * KIB);
    Slice text = slice_trim(text_skip_bom(buffer_slice(&bytes)));
    AUTO_FREE char *key = kind == KIND_KEY ? jws_key_from_pem(text) : NULL;

    if (r < 0 || (kind == KIND_KEY ? !key : text.size == 0)) {
        log_error("%s: %s", path,
                  r < 0              ? strerror(-r)
                  : kind == KIND_KEY ? "it is no RSA or EC private key in PEM, with no password"
                                     : "it is empty");
        return EX_NOINPUT;
    }
    jtree_put_bytes(o->login, key ? "clientKey" : "clientSecret", key ? slice_of(key) : text);
    return -1;
}

static int take_param(ConnectOptions *o, const char *assignment) {
    AUTO_FREE char *name = strndup(assignment, strcspn(assignment, "="));
    const char *fault = name ? connect_oauth_param_fault(name) : "is too long";

    if (fault || !strchr(assignment, '='))
        return MISUSE("--param: the name %s", fault ?: "needs '=' and a value");
    jtree_put_bytes(jtree_member(o->login, "params", json_type_object)
                        ?: jtree_add_object(o->login, "params"),
                    name, slice_of(strchr(assignment, '=') + 1));
    return -1;
}

static int take_entry(ConnectOptions *o) {
    Slice rest = slice_of(getenv(CONNECT_HEADERS)), line;
    const char *via = getenv(CONNECT_CALLERS_VIA), *size = getenv(CONNECT_MAX_SIZE);
    AUTO_BUFFER Buffer pools = {0};
    int status = -1;

    pool_channel_open();
    o->url = getenv(CONNECT_URL);
    o->bridge = (BridgeSettings){.reports_state_loss = !getenv(CONNECT_QUIET_LOSS),
                                 .is_entry = true,
                                 .portal_token = getenv(CONNECT_TOKEN)};
    jtree_unref(&o->login);
    if (size)
        size_parse(size, &o->max_message_size);
    while (status < 0 && slice_split(&rest, '\n', &line))
        status = take_header(o, line, SLICE(CONNECT_MARK),
                             "this user has no value for (users, headerEnv)");
    buffer_printf(&pools, "%s%s%s", via ?: "", via ? " " : "", getenv(CONNECT_VIA) ?: "");
    return status < 0 && pools.size > 0 ? add_header(o, SLICE(VIA_HEADER), buffer_slice(&pools))
                                        : status;
}

static int take_option(ConnectOptions *o, int kind, int index, const char *word) {
    uint64_t port;

    switch (kind) {
    case 1:
        if (o->url)
            return MISUSE("give only one URL, and a header in quotes");
        o->url = optarg;
        return -1;
    case 'h':
        puts("This is run by 'mcp-relay connect'; see 'mcp-relay connect --help'.");
        return EXIT_SUCCESS;
    case KIND_TEXT:
        jtree_put_bytes(o->login, text_keys[index], slice_of(optarg));
        return *optarg ? -1 : MISUSE("--%s is empty", options[index].name);
    case KIND_SECRET:
    case KIND_KEY:
        return take_file(o, kind, optarg);
    case KIND_PORT:
        if (!decimal_parse(slice_of(optarg), &port) || port > UINT16_MAX)
            return MISUSE("'%s' is no port", optarg);
        jtree_put_int(o->login, "redirectPort", (int64_t)port);
        return -1;
    case KIND_FLAG:
        jtree_put_bool(o->login, "clientCredentials", true);
        return -1;
    case KIND_HEADER:
        return take_header(o, slice_of(optarg), SLICE("${"), "is not set");
    case KIND_PARAM:
        return take_param(o, optarg);
    case KIND_TIME:
        return duration_parse(optarg, &o->bridge.timeout)
                   ? -1
                   : MISUSE("--timeout must be like 30s or 5m");
    case KIND_SIZE:
        return size_parse(optarg, &o->max_message_size)
                   ? -1
                   : MISUSE("--max-message-size must be like 64K or 16M, from 1K to 1G");
    case KIND_ENTRY:
        return take_entry(o);
    default:
        return MISUSE("%s '%.*s'", kind == ':' ? "a value is missing after" : "unknown option",
                      (int)strcspn(word, "="), word);
    }
}

static bool has(const ConnectOptions *o, const char *key) {
    return json_object_object_get(o->login, key);
}

static int check(const ConnectOptions *o) {
    const char *fault = o->url ? target_fault(o->url) : NULL;

    if (!o->url)
        return MISUSE("a URL is missing");
    if (fault)
        return MISUSE("the URL %s", fault);
    if (strstr(o->url, "${"))
        return MISUSE("${VAR} is replaced only in a header, and not in the URL");
    if ((has(o, "clientSecret") || has(o, "clientKey") || has(o, "clientCredentials")) &&
        !has(o, "clientId"))
        return MISUSE("--client-id is missing");
    if (has(o, "clientCredentials") && !has(o, "clientSecret") && !has(o, "clientKey"))
        return MISUSE("--client-credentials needs --client-secret-file or --client-key-file");
    if (has(o, "idTokenFile") != has(o, "idpTokenUrl"))
        return MISUSE("--id-token-file and --idp-token-url go together");
    if (has(o, "clientMetadataUrl") &&
        strncmp(jtree_get_string(o->login, "clientMetadataUrl"), "https://", 8) != 0)
        return MISUSE("--client-metadata-url must begin with https://");
    return -1;
}

int options_read(int argc, char **argv, ConnectOptions *o) {
    int status = -1, at = optind;

    *o = (ConnectOptions){.max_message_size = 32 * MIB,
                          .bridge = {600 * SECOND, true},
                          .login = json_object_new_object()};
    for (int kind, index = 0;
         status < 0 && (kind = getopt_long(argc, argv, "-:h", options, &index)) >= 0; at = optind)
        status = take_option(o, kind, index, argv[at]);
    for (; status < 0 && optind < argc; optind++) {
        optarg = argv[optind];
        status = take_option(o, 1, 0, optarg);
    }
    return status < 0 ? check(o) : status;
}

void options_clear(ConnectOptions *o) {
    strv_clear(&o->headers);
    jtree_unref(&o->login);
}
