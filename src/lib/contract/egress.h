/*
 * The interface between a keeper and the two helper programs that it runs beside a sandbox.
 *
 * mcp-relay-egress is the sandbox's only route to the network. mcp-relay-injector replaces the
 * placeholders in a sandbox's requests with the real keys. Each gets as descriptor 3 a
 * SOCK_SEQPACKET socket to its keeper, on which it writes one byte when it is ready, and as
 * descriptor 4 a file of KeeperOrders with only what it needs. Neither outlives its keeper.
 *
 * The egress first receives the descriptor of the sandbox's network namespace on that socket. Its
 * descriptor 5 is the lifeline to the pool, for KEEPER_HOST reports, and 6 is the keeper's end of
 * the injector's socket.
 */
#pragma once

#include "lib/contract/keeper.h"
#include "lib/http/host-list.h"

#define EGRESS_PROGRAM "mcp-relay-egress"
#define INJECTOR_PROGRAM "mcp-relay-injector"

enum { HELPER_KEEPER_FD = KEEPER_LIFELINE_FD, EGRESS_POOL_FD = 5, EGRESS_INJECTOR_FD = 6 };

/* RFC 7335 reserves these IPv4 addresses for traffic that never leaves a host. */
#define SANDBOX_NAME_SERVER IP_V4(192, 0, 0, 1)
#define SANDBOX_ADDRESS_V4 IP_V4(192, 0, 0, 2)
#define SANDBOX_ADDRESS_V6 \
    { \
        .bytes = { 0xfd, 0x6d, 0x63, 0x70, [15] = 2 } \
    }

/*
 * The injector writes CA files to SCRATCH_TRUST in the scratch directory. The sandbox sees them in
 * SANDBOX_TRUST.
 */
#define SCRATCH_TRUST "trust"
#define SANDBOX_TRUST "/dev/trust"
#define TRUST_BUNDLE "ca-bundle.crt" /* all CAs that the sandbox trusts */
#define TRUST_EXTRA "extra-ca.crt"   /* the same without the system's CAs */

/* Some programs read only this file, so TRUST_BUNDLE is mounted over it too. */
#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

/* The environment variables that tell programs which CAs to trust. NULL-terminated. */
extern char *const trust_variables[];

/* An upstream HTTP proxy that carries a sandbox's connections. */
typedef struct ProxyUrl {
    char host[HOST_NAME_SIZE];
    uint16_t port;
    Slice userinfo; /* or absent */
} ProxyUrl;

/* Returns false unless the text is an http:// URL, or a URL with no scheme. */
bool proxy_url_parse(const char *text, ProxyUrl *url);
/* Returns true if the variable names such a proxy or is no_proxy. The egress applies these. */
bool proxy_variable_is_for_egress(const char *assignment);

/*
 * In the orders for a sandbox with an egress, the userinfo in a proxy variable is already encoded
 * as Basic credentials, so that the egress need not load libcrypto. This does the encoding, and
 * sets *has_changed if any variable changed.
 */
int proxy_variables_encode(char **env, bool *has_changed);

typedef enum HostVerdict {
    HOST_ALLOWED,
    HOST_UNLISTED,
    HOST_PRIVATE,    /* its address is not public */
    HOST_OWN,        /* its address belongs to this machine */
    HOST_UNRESOLVED, /* only a proxy can resolve it, so its address cannot be checked */
    HOST_FAILED,     /* a second report: an allowed connection has failed */
    HOST_VERDICTS,
} HostVerdict;

/* One connection attempt. It follows a KeeperReport with KEEPER_HOST. */
typedef struct HostReport {
    uint32_t verdict;
    IpEndpoint to;             /* the address is all zeros if unknown */
    char name[HOST_NAME_SIZE]; /* the name that resolved to the address, or empty */
    char cause[256];           /* for HOST_FAILED */
} HostReport;

/* Takes the next report of a lifeline, and `host` for KEEPER_HOST. Takes nothing unless whole. */
static inline bool keeper_report_take(Slice *bytes, KeeperReport *report, HostReport *host) {
    Slice rest = *bytes;

    if (!slice_take_into(&rest, report, sizeof *report) ||
        (report->event == KEEPER_HOST && !slice_take_into(&rest, host, sizeof *host)))
        return false;
    *bytes = rest;
    return true;
}

/* Returns the host's name, or else its address. */
static inline const char *host_report_host(const HostReport *r, IpText *storage) {
    return *r->name ? r->name : ip_address_format(&r->to.address, storage);
}

/* The commands to the injector. Each comes with descriptors. */
typedef enum InjectorCommand {
    INJECTOR_NEW_KEYS = 1, /* a file of KeeperOrders with the new keys in `env` */
    INJECTOR_CONNECTION,   /* the sandbox's socket, and the socket to the host */
} InjectorCommand;

typedef struct InjectorMessage {
    uint32_t command;
    IpAddress asked_for; /* the address that the sandbox connected to */
    HostReport report;   /* sent back, with the cause, if the connection fails */
} InjectorMessage;

/*
 * One item of sandbox.secrets: which key goes to which hosts. It is serialized as a line of words,
 * "VARIABLE header|parameter NAME HOST...", none of which can contain a space.
 */

/* A shorter key would match in any text, so it is not searched for. */
#define SECRET_SIZE_MIN 6

typedef struct SecretRule {
    const char *variable;
    bool is_parameter; /* `name` is a query parameter, not a header */
    const char *name;
    char **hosts; /* see host-list.h */
    char **words; /* owns the strings above, after secret_rule_parse() */
} SecretRule;

void secret_rule_write(Buffer *out, const SecretRule *rule);

/* Fills a zeroed SecretRule, which must be cleared even on failure. */
bool secret_rule_parse(const char *line, SecretRule *rule);
void secret_rule_clear(SecretRule *rule);

/* Returns true if one of the serialized rules is for the variable in "NAME=VALUE". */
bool secret_rules_cover(char *const *lines, const char *assignment);
int secret_rules_list_hosts(char *const *lines, char ***hosts);

/*
 * Writes the placeholder that a server gets instead of a key. Servers check a key's prefix, length
 * and alphabet, so it keeps those, and reveals nothing else of the key. It is the same at each
 * start, since servers store it.
 */
void secret_write_placeholder(Buffer *out, Slice variable, Slice key);
