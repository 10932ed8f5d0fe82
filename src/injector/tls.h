/* The two TLS connections by which the injector stands between a server and a host. */
#pragma once

#include <openssl/ssl.h>

#include "injector/certificate-authority.h"
#include "lib/http/host-list.h"

typedef struct Tls {
    CertificateAuthority authority;
    SSL_CTX *peeking, *for_servers, *for_hosts;
} Tls;

/* `for_hosts` trusts nobody yet. */
bool tls_init(Tls *t);

typedef enum Hello { HELLO_INCOMPLETE, HELLO_NOT_TLS, HELLO_COMPLETE } Hello;

/* Reads the first bytes of a connection. `name` is empty if they name no host. */
Hello tls_read_hello(const Tls *t, Slice bytes, char name[static HOST_NAME_SIZE]);

/* Each gives NULL on failure, and does not own the socket. `host` is a name or an address. */
SSL *tls_connect_to_host(const Tls *t, int fd, const char *host);
SSL *tls_accept_as_host(const Tls *t, int fd, const char *host);

/* Why the last call on it has failed. */
const char *tls_explain(const SSL *ssl);
