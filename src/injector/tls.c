#include "injector/tls.h"

#include <openssl/err.h>

#include "lib/http/url.h"

/* In ALPN's wire format. Hosts are offered only the first. */
static const unsigned char protocols[] = "\x08http/1.1\x08http/1.0";

typedef struct Peek {
    char *name;
    bool is_complete;
} Peek;

/* Records the SNI, and aborts the handshake. Nothing is sent to the peer. */
static int note_name(SSL *ssl, int *alert, void *unused) {
    Slice name = slice_of(SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name));
    Peek *peek = SSL_get_app_data(ssl);
    Authority authority;

    peek->is_complete = true;
    if (authority_parse(name, &authority))
        slice_copy_to(peek->name, authority.host);
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *unused) {
    return SSL_select_next_proto((unsigned char **)chosen, size, protocols, sizeof protocols - 1,
                                 offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

/* Allows EOF without close_notify, which many peers omit. HTTP's framing reveals truncation. */
static SSL_CTX *make_context(const SSL_METHOD *method) {
    SSL_CTX *context = SSL_CTX_new(method);

    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    return context;
}

bool tls_init(Tls *t) {
    *t = (Tls){.peeking = make_context(TLS_server_method()),
               .for_servers = make_context(TLS_server_method()),
               .for_hosts = make_context(TLS_client_method())};
    if (!t->peeking || !t->for_servers || !t->for_hosts)
        return false;
    SSL_CTX_set_tlsext_servername_callback(t->peeking, note_name);
    SSL_CTX_set_alpn_select_cb(t->for_servers, choose_protocol, NULL);
    SSL_CTX_set_verify(t->for_hosts, SSL_VERIFY_PEER, NULL);
    return SSL_CTX_set_alpn_protos(t->for_hosts, protocols, 1 + protocols[0]) == 0 &&
           certificate_authority_init(&t->authority);
}

Hello tls_read_hello(const Tls *t, Slice bytes, char name[static HOST_NAME_SIZE]) {
    Peek peek = {memset(name, 0, HOST_NAME_SIZE)};

    if (bytes.size > 0 && bytes.data[0] != SSL3_RT_HANDSHAKE)
        return HELLO_NOT_TLS;

    SSL *ssl = SSL_new(t->peeking);
    BIO *input = BIO_new_mem_buf(bytes.data ?: "", (int)bytes.size),
        *output = BIO_new(BIO_s_null());
    bool wants_more = false;
    if (ssl && input && output) {
        BIO_set_mem_eof_return(input, -1);
        SSL_set_bio(ssl, TAKE_PTR(input), TAKE_PTR(output));
        SSL_set_app_data(ssl, &peek);
        ERR_clear_error();
        wants_more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;
    }
    BIO_free(input);
    BIO_free(output);
    SSL_free(ssl);
    return peek.is_complete ? HELLO_COMPLETE : wants_more ? HELLO_INCOMPLETE : HELLO_NOT_TLS;
}

static bool expect_host(SSL *ssl, const char *host) {
    IpAddress address;

    if (!ip_address_parse(slice_of(host), &address))
        return SSL_set_tlsext_host_name(ssl, host) && SSL_set1_host(ssl, host);

    Slice bytes = ip_address_bytes(&address);
    return X509_VERIFY_PARAM_set1_ip(SSL_get0_param(ssl), (const unsigned char *)bytes.data,
                                     bytes.size);
}

SSL *tls_connect_to_host(const Tls *t, int fd, const char *host) {
    SSL *ssl = SSL_new(t->for_hosts);

    if (ssl && SSL_set_fd(ssl, fd) && expect_host(ssl, host))
        SSL_set_connect_state(ssl);
    else
        SSL_free(TAKE_PTR(ssl));
    return ssl;
}

SSL *tls_accept_as_host(const Tls *t, int fd, const char *host) {
    X509 *certificate = certificate_authority_issue(&t->authority, host);
    SSL *ssl = certificate ? SSL_new(t->for_servers) : NULL;

    if (ssl && SSL_set_fd(ssl, fd) &&
        SSL_use_cert_and_key(ssl, certificate, t->authority.host_key, NULL, true))
        SSL_set_accept_state(ssl);
    else
        SSL_free(TAKE_PTR(ssl));
    X509_free(certificate);
    return ssl;
}

const char *tls_explain(const SSL *ssl) {
    long verdict = SSL_get_verify_result(ssl);

    if (verdict != X509_V_OK)
        return X509_verify_cert_error_string(verdict);
    return ERR_reason_error_string(ERR_peek_error()) ?: "the connection was closed";
}
