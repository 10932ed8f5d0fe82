#include "protocol/token/jwk.h"

#include <openssl/core_names.h>
#include <openssl/ecdsa.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>

#include "base/text.h"
#include "protocol/json/json-scanner.h"
#include "protocol/json/json-text.h"

#define RSA_BITS_MIN 2048
#define RSA_BITS_MAX 8192
#define P256_SIZE ((size_t)32)

typedef enum Algorithm { NO_ALGORITHM = 0, RS256 = 1, PS256 = 2, ES256 = 4, EDDSA = 8 } Algorithm;

struct Jwk {
    EVP_PKEY *key;
    unsigned algorithms;
    char *id;
};

/* No shared-secret algorithm is here, so a public key can never be taken for a secret. */
static Algorithm algorithm_of(Slice value) {
    static const struct {
        const char *name;
        Algorithm algorithm;
    } names[] = {
        {"RS256", RS256}, {"PS256", PS256}, {"ES256", ES256}, {"EdDSA", EDDSA}, {"Ed25519", EDDSA}};

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        if (json_string_is(value, slice_of(names[i].name)))
            return names[i].algorithm;
    return NO_ALGORITHM;
}

static bool has(Slice jwk, const char *key, const char *value) {
    return json_string_is(json_find(jwk, key), slice_of(value));
}

/* Appends the member's bytes, and returns how many there are. */
static size_t decode(Slice jwk, const char *key, Buffer *out) {
    Slice value = json_find(jwk, key);
    size_t before = out->size;

    return json_is_string(value) && base64_decode(json_inside(value), BASE64_URL, out)
               ? out->size - before
               : 0;
}

/* Frees the builder. */
static EVP_PKEY *key_from(const char *type, OSSL_PARAM_BLD *builder, bool complete) {
    OSSL_PARAM *params = complete ? OSSL_PARAM_BLD_to_param(builder) : NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;

    if (params && context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    return key;
}

static BIGNUM *number_of(Slice bytes) {
    return BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.size, NULL);
}

static EVP_PKEY *rsa_key(Slice jwk) {
    AUTO_BUFFER Buffer n = {0}, e = {0};

    if (!decode(jwk, "n", &n) || !decode(jwk, "e", &e))
        return NULL;

    BIGNUM *modulus = number_of(buffer_slice(&n)), *exponent = number_of(buffer_slice(&e));
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    EVP_PKEY *key =
        key_from("RSA", builder,
                 builder && modulus && exponent && BN_num_bits(modulus) >= RSA_BITS_MIN &&
                     BN_num_bits(modulus) <= RSA_BITS_MAX && BN_num_bits(exponent) >= 2 &&
                     OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, modulus) &&
                     OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, exponent));
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

static EVP_PKEY *p256_key(Slice jwk) {
    AUTO_BUFFER Buffer point = {0};

    buffer_append_char(&point, POINT_CONVERSION_UNCOMPRESSED);
    if (decode(jwk, "x", &point) != P256_SIZE || decode(jwk, "y", &point) != P256_SIZE)
        return NULL;

    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    return key_from(
        "EC", builder,
        builder &&
            OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, "P-256", 0) &&
            OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point.data,
                                             point.size));
}

static EVP_PKEY *edwards_key(Slice jwk, int type) {
    AUTO_BUFFER Buffer x = {0};

    return decode(jwk, "x", &x)
               ? EVP_PKEY_new_raw_public_key(type, NULL, (unsigned char *)x.data, x.size)
               : NULL;
}

static void jwk_free(Jwk *jwk) {
    EVP_PKEY_free(jwk->key);
    free(jwk->id);
    free(jwk);
}

static Jwk *jwk_parse(Slice text) {
    Slice operations = json_find(text, "key_ops");
    Jwk *jwk = calloc(1, sizeof *jwk);
    char id[512];

    if (!jwk)
        return NULL;
    if (has(text, "kty", "RSA"))
        *jwk = (Jwk){rsa_key(text), RS256 | PS256, NULL};
    else if (has(text, "kty", "EC") && has(text, "crv", "P-256"))
        *jwk = (Jwk){p256_key(text), ES256, NULL};
    else if (has(text, "kty", "OKP") && (has(text, "crv", "Ed25519") || has(text, "crv", "Ed448")))
        *jwk =
            (Jwk){edwards_key(text, has(text, "crv", "Ed448") ? EVP_PKEY_ED448 : EVP_PKEY_ED25519),
                  EDDSA, NULL};

    if (json_find(text, "alg").data)
        jwk->algorithms &= algorithm_of(json_find(text, "alg"));
    jwk->id = slice_dup(json_string_content(json_find(text, "kid"), id, sizeof id));
    if (jwk->key && jwk->id && jwk->algorithms != 0 &&
        (!json_find(text, "use").data || has(text, "use", "sig")) &&
        (!operations.data || json_array_has(operations, SLICE("verify"))))
        return jwk;
    jwk_free(jwk);
    return NULL;
}

void jwk_set_parse(Slice text, JwkSet *set) {
    Slice keys = json_is_valid(slice_trim(text)) ? json_find(slice_trim(text), "keys") : SLICE_NONE;
    Slice rest = json_is_array(keys) ? json_inside(keys) : SLICE_NONE;

    for (Slice key; set->count < JWK_SET_MAX && (key = json_take_token(&rest)).data;)
        if ((set->keys[set->count] = jwk_parse(key)))
            set->count++;
    ERR_clear_error();
}

void jwk_set_clear(JwkSet *set) {
    while (set->count > 0)
        jwk_free(set->keys[--set->count]);
}

/* JOSE writes the two numbers side by side, and libcrypto wants them in DER. */
static Slice ecdsa_to_der(Slice signature, unsigned char storage[static 80]) {
    ECDSA_SIG *pair = signature.size == 2 * P256_SIZE ? ECDSA_SIG_new() : NULL;
    BIGNUM *r = number_of(slice_head(signature, P256_SIZE)),
           *s = number_of(slice_skip(signature, P256_SIZE));
    unsigned char *end = storage;

    if (pair && r && s && ECDSA_SIG_set0(pair, r, s)) {
        i2d_ECDSA_SIG(pair, &end);
    } else {
        BN_free(r);
        BN_free(s);
    }
    ECDSA_SIG_free(pair);
    return (Slice){(char *)storage, end - storage};
}

static bool jwk_verify(const Jwk *jwk, Algorithm algorithm, Slice content, Slice signature) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *key_context = NULL;
    unsigned char der[80];

    if (algorithm == ES256)
        signature = ecdsa_to_der(signature, der);

    bool valid =
        context && signature.size > 0 &&
        EVP_DigestVerifyInit_ex(context, &key_context, algorithm == EDDSA ? NULL : "SHA256", NULL,
                                NULL, jwk->key, NULL) == 1 &&
        (algorithm != PS256 ||
         (EVP_PKEY_CTX_set_rsa_padding(key_context, RSA_PKCS1_PSS_PADDING) == 1 &&
          EVP_PKEY_CTX_set_rsa_pss_saltlen(key_context, RSA_PSS_SALTLEN_DIGEST) == 1)) &&
        EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.size,
                         (const unsigned char *)content.data, content.size) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return valid;
}

JwkVerdict jwk_set_verify(const JwkSet *set, Slice algorithm_name, Slice key_id, Slice content,
                          Slice signature) {
    Algorithm algorithm = algorithm_of(algorithm_name);
    JwkVerdict verdict = JWK_UNKNOWN_KEY;

    if (algorithm == NO_ALGORITHM)
        return JWK_BAD_ALGORITHM;
    for (size_t i = 0; i < set->count; i++) {
        const Jwk *jwk = set->keys[i];

        if (key_id.data && !json_string_is(key_id, slice_of(jwk->id)))
            continue;
        if ((jwk->algorithms & algorithm) && jwk_verify(jwk, algorithm, content, signature))
            return JWK_VALID;
        /* With no id, a signature that no key fits may be by a new one. */
        verdict = key_id.data ? JWK_BAD_SIGNATURE : verdict;
    }
    return verdict;
}
