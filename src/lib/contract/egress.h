/*
 * The two programs that a keeper runs beside a sandbox, and what is said to them.
 *
 * mcp-relay-egress is the sandbox's only way out. mcp-relay-injector puts the real keys into the
 * requests of a sandbox that has placeholders. Each gets a SOCK_SEQPACKET socket to its keeper as
 * descriptor 3, on which it writes one byte when it is ready, and as 4 KeeperOrders that hold only
 * what it needs. Neither outlives its keeper.
 *
 * The egress first reads the descriptor of the sandbox's network namespace from that socket. It has
 * the pool's lifeline as 5, for KEEPER_HOST, and the keeper's end of the injector's socket as 6.
 */
#pragma once

#include "lib/contract/keeper.h"
#include "lib/http/host-list.h"

#define EGRESS_PROGRAM "mcp-relay-egress"
#define INJECTOR_PROGRAM "mcp-relay-injector"

enum { HELPER_KEEPER_FD = KEEPER_LIFELINE_FD, EGRESS_POOL_FD = 5, EGRESS_INJECTOR_FD = 6 };

/* RFC 7335 sets these aside for what never leaves a host. */
#define SANDBOX_NAME_SERVER IP_V4(192, 0, 0, 1)
#define SANDBOX_ADDRESS_V4 IP_V4(192, 0, 0, 2)
#define SANDBOX_ADDRESS_V6 \
    { \
        .bytes = { 0xfd, 0x6d, 0x63, 0x70, [15] = 2 } \
    }

/* The injector writes these below the scratch folder, and the sandbox sees them in SANDBOX_TRUST.
 */
#define SCRATCH_TRUST "trust"
#define SANDBOX_TRUST "/dev/trust"
#define TRUST_BUNDLE "ca-bundle.crt" /* all that the sandbox trusts */
#define TRUST_EXTRA "extra-ca.crt"   /* the same without the system's */

/* Some programs read only that, so TRUST_BUNDLE takes its place too. */
#define SYSTEM_BUNDLE "/etc/ssl/certs/ca-certificates.crt"

/* By these, programs find certificates to trust. The list ends with NULL. */
extern char *const trust_variables[];

/* Where the connections of a sandbox go, if a company's proxy is to carry them. */
typedef struct ProxyUrl {
    char host[HOST_NAME_SIZE];
    uint16_t port;
    Slice userinfo; /* or absent */
} ProxyUrl;

/* False unless it is an http:// URL, or one with no scheme. */
bool proxy_url_parse(const char *text, ProxyUrl *url);
/* Whether the variable names such a proxy, or the exceptions to one. Those are the egress's. */
bool proxy_variable_is_for_egress(const char *assignment);

/*
 * In the orders for a sandbox with an egress, the userinfo in such a variable is Basic credentials
 * already, so that the egress need not load libcrypto. This makes it so, and says if any has
 * changed.
 */
int proxy_variables_encode(char **env, bool *has_changed);

typedef enum HostVerdict {
    HOST_ALLOWED,
    HOST_UNLISTED,
    HOST_PRIVATE,    /* its address is not on the internet */
    HOST_OWN,        /* its address is one of this host's */
    HOST_UNRESOLVED, /* only a proxy could find its address, so that cannot be checked */
    HOST_FAILED,     /* a second report on one that was allowed */
    HOST_VERDICTS,
} HostVerdict;

/* One attempt to connect. It follows a KeeperReport with KEEPER_HOST. */
typedef struct HostReport {
    uint32_t verdict;
    IpEndpoint to;             /* its address is all zeros if that is not known */
    char name[HOST_NAME_SIZE]; /* by which the address was found, or empty */
    char cause[256];           /* for HOST_FAILED */
} HostReport;

/* Its name, or else its address. */
static inline const char *host_report_host(const HostReport *r, IpText *storage) {
    return *r->name ? r->name : ip_address_format(&r->to.address, storage);
}

/* A message to the injector is one of these, with descriptors. */
typedef enum InjectorCommand {
    INJECTOR_NEW_KEYS = 1, /* a file of KeeperOrders whose `env` has them */
    INJECTOR_CONNECTION,   /* the sandbox's socket, and the one to the host */
} InjectorCommand;

typedef struct InjectorMessage {
    uint32_t command;
    IpAddress asked_for; /* by the sandbox */
    HostReport report;   /* which comes back, with its cause, if that fails */
} InjectorMessage;

/*
 * One item of sandbox.secrets: which key goes to which hosts. It travels as a line of words,
 * "VARIABLE header|parameter NAME HOST...", none of which can hold a space.
 */

/* A shorter key would be found in any text, and so is not looked for. */
#define SECRET_SIZE_MIN 6

typedef struct SecretRule {
    const char *variable;
    bool is_parameter; /* of the URL's query; otherwise `name` is that of a header */
    const char *name;
    char **hosts; /* see host-list.h */
    char **words; /* holds the others, after secret_rule_parse() */
} SecretRule;

void secret_rule_write(Buffer *out, const SecretRule *rule);

/* Fills a zeroed one, which must be cleared either way. */
bool secret_rule_parse(const char *line, SecretRule *rule);
void secret_rule_clear(SecretRule *rule);

/* Whether one of those lines is for the variable of "NAME=VALUE". */
bool secret_rules_cover(char *const *lines, const char *assignment);
int secret_rules_list_hosts(char *const *lines, char ***hosts);

/*
 * What a server gets in the place of a key. Servers check a key's prefix, length and alphabet, so
 * it has those, and nothing else of the key. It is the same at each start, since servers store it.
 */
void secret_write_placeholder(Buffer *out, Slice variable, Slice key);
