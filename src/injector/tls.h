/* The injector's two TLS connections: one with the sandboxed server, and one with the host. */
#pragma once

#include <openssl/ssl.h>

#include "injector/certificate-authority.h"
#include "lib/http/host-list.h"

typedef struct Tls {
    CertificateAuthority authority;
    SSL_CTX *peeking, *for_servers, *for_hosts;
} Tls;

/* `for_hosts` trusts no certificate until trust_install(). */
bool tls_init(Tls *t);

typedef enum Hello { HELLO_INCOMPLETE, HELLO_NOT_TLS, HELLO_COMPLETE } Hello;

/* Parses the first bytes of a connection as a ClientHello. `name` gets the SNI, or is empty. */
Hello tls_read_hello(const Tls *t, Slice bytes, char name[static HOST_NAME_SIZE]);

/* These return NULL on failure, and do not own the socket. `host` is a name or an address. */
SSL *tls_connect_to_host(const Tls *t, int fd, const char *host);
SSL *tls_accept_as_host(const Tls *t, int fd, const char *host);

/* Returns why the last call on `ssl` has failed. */
const char *tls_explain(const SSL *ssl);
