#include "lib/auth/jws.h"

#include <jose/jose.h>
#include <jose/openssl.h>
#include <openssl/pem.h>

char *jws_key_generate(void) {
    json_auto_t *jwk = json_pack("{s:s}", "alg", "ES256");

    return jwk && jose_jwk_gen(NULL, jwk) ? json_dumps(jwk, JSON_COMPACT) : NULL;
}

char *jws_key_from_pem(Slice pem) {
    BIO *text = BIO_new_mem_buf(pem.data ?: "", (int)pem.size);
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, "") : NULL;
    json_auto_t *jwk = key ? jose_openssl_jwk_from_EVP_PKEY(NULL, key) : NULL;

    /* libjose would choose a longer hash for a longer key, which fewer issuers accept. */
    if (jwk && EVP_PKEY_is_a(key, "RSA"))
        json_object_set_new(jwk, "alg", json_string("RS256"));
    EVP_PKEY_free(key);
    BIO_free(text);
    return jwk ? json_dumps(jwk, JSON_COMPACT) : NULL;
}

void jws_sign(Buffer *out, const char *key, const char *type, bool shows_key, Slice claims) {
    json_auto_t *jwk = json_loads(key, 0, NULL), *public = json_deep_copy(jwk);
    bool has_public = public && jose_jwk_pub(NULL, public);
    json_auto_t *signature =
        json_pack("{s:{s:s, s:O*}}", "protected", "typ", type, "jwk", shows_key ? public : NULL);
    json_auto_t *jws = json_pack("{s:o}", "payload", jose_b64_enc(claims.data, claims.size));
    const char *parts[3];

    if (has_public && signature && jws && jose_jws_sig(NULL, jws, signature, jwk) &&
        json_unpack(jws, "{s:s, s:s, s:s}", "protected", &parts[0], "payload", &parts[1],
                    "signature", &parts[2]) == 0)
        buffer_printf(out, "%s.%s.%s", parts[0], parts[1], parts[2]);
    else
        out->failed = true;
}
