/* The certificate authority of one sandbox. Its key is generated here, and never stored. */
#pragma once

#include <openssl/x509.h>
#include <stdbool.h>

typedef struct CertificateAuthority {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *host_key; /* shared by all the certificates that it issues */
} CertificateAuthority;

bool certificate_authority_init(CertificateAuthority *ca);

/* `host` is a name, or an address as text. Returns NULL on failure. */
X509 *certificate_authority_issue(const CertificateAuthority *ca, const char *host);
