/* The certificate authority of one sandbox. Its key is made here, and is never written anywhere. */
#pragma once

#include <openssl/x509.h>
#include <stdbool.h>

typedef struct CertificateAuthority {
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *host_key; /* of all that it issues */
} CertificateAuthority;

bool certificate_authority_init(CertificateAuthority *ca);

/* For a name, or for an address as text. NULL on failure. */
X509 *certificate_authority_issue(const CertificateAuthority *ca, const char *host);
