#include "injector/certificate-authority.h"

#include <openssl/x509v3.h>

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/ip-address.h"

#define CA_DAYS 3650
#define HOST_DAYS 7
#define SERIAL_BITS 127

typedef struct Extension {
    int nid;
    const char *value;
} Extension;

static bool add_extensions(X509 *certificate, X509 *issuer, const Extension *extensions) {
    X509V3_CTX context;
    bool ok = true;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (const Extension *e = extensions; ok && e->value; e++) {
        X509_EXTENSION *made = X509V3_EXT_conf_nid(NULL, &context, e->nid, e->value);

        ok = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok;
}

static X509 *make(const CertificateAuthority *ca, EVP_PKEY *key, const char *name, int days,
                  const Extension *extensions) {
    X509 *c = X509_new(), *issuer = ca->certificate ?: c;
    BIGNUM *serial = BN_new();
    bool ok = c && serial && X509_set_version(c, X509_VERSION_3) &&
              BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(c)) &&
              X509_gmtime_adj(X509_getm_notBefore(c), -DAY_SECONDS) &&
              X509_time_adj_ex(X509_getm_notAfter(c), days, 0, NULL) &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(c), "CN", MBSTRING_ASC,
                                         (const unsigned char *)name, -1, -1, 0) &&
              X509_set_issuer_name(c, X509_get_subject_name(issuer)) && X509_set_pubkey(c, key) &&
              add_extensions(c, issuer, extensions) && X509_sign(c, ca->key, EVP_sha256());

    BN_free(serial);
    if (!ok)
        X509_free(TAKE_PTR(c));
    return c;
}

/* Python verifies strictly, and requires the key identifier and key usage extensions. */
bool certificate_authority_init(CertificateAuthority *ca) {
    static const Extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"},
                                           {0}};

    *ca = (CertificateAuthority){.key = EVP_EC_gen("P-256"), .host_key = EVP_EC_gen("P-256")};
    return ca->key && ca->host_key &&
           (ca->certificate = make(ca, ca->key, "mcp-relay sandbox CA", CA_DAYS, extensions));
}

X509 *certificate_authority_issue(const CertificateAuthority *ca, const char *host) {
    AUTO_BUFFER Buffer name = {0};
    size_t is_bracketed = *host == '[';

    buffer_printf(&name, "%s:%.*s",
                  ip_address_parse(slice_of(host), &(IpAddress){0}) ? "IP" : "DNS",
                  (int)(strlen(host) - 2 * is_bracketed), host + is_bracketed);
    return name.failed ? NULL
                       : make(ca, ca->host_key, "mcp-relay sandbox", HOST_DAYS,
                              (Extension[]){{NID_subject_alt_name, name.data},
                                            {NID_key_usage, "critical,digitalSignature"},
                                            {NID_ext_key_usage, "serverAuth"},
                                            {NID_authority_key_identifier, "keyid"},
                                            {0}});
}
