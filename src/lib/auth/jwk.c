/*
 * libjose reads the RSA and EC keys and verifies their signatures. It lacks EdDSA, so that uses
 * libcrypto, which needs only the raw key.
 *
 * json-c also exports json_object_get(), so jansson's is avoided here: the linker could pick
 * either.
 */
#include "lib/auth/jwk.h"

#include <jose/jose.h>
#include <jose/openssl.h>
#include <openssl/core_names.h>
#include <openssl/err.h>

#include "lib/base/base64.h"
#include "lib/base/text.h"

#define RSA_BITS_MIN 2048
#define RSA_BITS_MAX 8192

/* Bit flags, so that they can form a set. */
typedef enum Algorithm {
    NO_ALGORITHM = 0,
    RS256 = 1 << 0,
    RS384 = 1 << 1,
    RS512 = 1 << 2,
    PS256 = 1 << 3,
    PS384 = 1 << 4,
    PS512 = 1 << 5,
    ES256 = 1 << 6,
    ES384 = 1 << 7,
    ES512 = 1 << 8,
    EDDSA = 1 << 9,
    ANY_RSA = RS256 | RS384 | RS512 | PS256 | PS384 | PS512,
} Algorithm;

static const struct {
    const char *name;
    int bits;
    Algorithm algorithm;
} curves[] = {{"P-256", 256, ES256}, {"P-384", 384, ES384}, {"P-521", 521, ES512}};

struct Jwk {
    json_t *for_jose; /* only the public numbers, so no other member can influence libjose */
    EVP_PKEY *edwards;
    unsigned algorithms;
    char *id;
};

static void ignore_error(void *userdata, const char *file, int line, uint64_t error,
                         const char *format, va_list arguments) {
}

/* By default libjose writes errors to standard error. */
static jose_cfg_t *quiet_jose(void) {
    jose_cfg_t *jose = jose_cfg();

    if (jose)
        jose_cfg_set_err_func(jose, ignore_error, NULL);
    return jose;
}

static json_t *parse(Slice text) {
    return json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL, NULL);
}

static json_t *member(json_t *object, const char *key) {
    json_t *value = NULL;

    json_unpack(object, "{s:o}", key, &value);
    return value;
}

static Slice text_of(const json_t *string) {
    return slice_of(json_string_value(string));
}

static bool has(json_t *jwk, const char *key, const char *value) {
    return slice_is(text_of(member(jwk, key)), value);
}

/* Blocks algorithm confusion: there is no HMAC here, so a public key is never used as a secret. */
static Algorithm algorithm_of(const json_t *name) {
    static const struct {
        const char *name;
        Algorithm algorithm;
    } names[] = {{"RS256", RS256}, {"RS384", RS384}, {"RS512", RS512},  {"PS256", PS256},
                 {"PS384", PS384}, {"PS512", PS512}, {"ES256", ES256},  {"ES384", ES384},
                 {"ES512", ES512}, {"EdDSA", EDDSA}, {"Ed25519", EDDSA}};

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        if (slice_is(text_of(name), names[i].name))
            return names[i].algorithm;
    return NO_ALGORITHM;
}

/* With an exponent of 1, anyone could sign. */
static bool has_safe_exponent(const EVP_PKEY *key) {
    BIGNUM *exponent = NULL;
    bool is_safe =
        EVP_PKEY_get_bn_param(key, OSSL_PKEY_PARAM_RSA_E, &exponent) && BN_num_bits(exponent) >= 2;

    BN_free(exponent);
    return is_safe;
}

static bool is_sound(jose_cfg_t *jose, const json_t *jwk, int bits_min, int bits_max) {
    EVP_PKEY *key = jwk ? jose_openssl_jwk_to_EVP_PKEY(jose, jwk) : NULL;
    int bits =
        key && (!EVP_PKEY_is_a(key, "RSA") || has_safe_exponent(key)) ? EVP_PKEY_get_bits(key) : 0;

    EVP_PKEY_free(key);
    return bits >= bits_min && bits <= bits_max;
}

/* Returns the algorithms that the key can serve. */
static unsigned jwk_read_key(Jwk *jwk, jose_cfg_t *jose, json_t *text) {
    AUTO_BUFFER Buffer x = {0};

    if (has(text, "kty", "RSA")) {
        jwk->for_jose = json_pack("{s:s, s:O, s:O}", "kty", "RSA", "n", member(text, "n"), "e",
                                  member(text, "e"));
        return is_sound(jose, jwk->for_jose, RSA_BITS_MIN, RSA_BITS_MAX) ? ANY_RSA : 0;
    }
    for (size_t i = 0; i < ELEMENTSOF(curves); i++) {
        if (!has(text, "kty", "EC") || !has(text, "crv", curves[i].name))
            continue;
        jwk->for_jose = json_pack("{s:s, s:s, s:O, s:O}", "kty", "EC", "crv", curves[i].name, "x",
                                  member(text, "x"), "y", member(text, "y"));
        return is_sound(jose, jwk->for_jose, curves[i].bits, curves[i].bits) ? curves[i].algorithm
                                                                             : 0;
    }
    if (has(text, "kty", "OKP") && (has(text, "crv", "Ed25519") || has(text, "crv", "Ed448")) &&
        base64_decode(text_of(member(text, "x")), BASE64_URL, &x))
        jwk->edwards = EVP_PKEY_new_raw_public_key(has(text, "crv", "Ed448") ? EVP_PKEY_ED448
                                                                             : EVP_PKEY_ED25519,
                                                   NULL, (unsigned char *)x.data, x.size);
    return jwk->edwards ? EDDSA : 0;
}

static void jwk_free(Jwk *jwk) {
    json_decref(jwk->for_jose);
    EVP_PKEY_free(jwk->edwards);
    free(jwk->id);
    free(jwk);
}

/* jose_jwk_prm() passes a key if either "use" or "key_ops" allows it; here neither may forbid. */
static bool is_for_verifying(json_t *text) {
    const json_t *operations = member(text, "key_ops");
    bool verifies = !operations;

    for (size_t i = 0; i < json_array_size(operations); i++)
        verifies = verifies || slice_is(text_of(json_array_get(operations, i)), "verify");
    return verifies && (!member(text, "use") || has(text, "use", "sig"));
}

static Jwk *jwk_new(jose_cfg_t *jose, json_t *text) {
    Jwk *jwk = calloc(1, sizeof *jwk);

    if (!jwk)
        return NULL;
    jwk->algorithms = jwk_read_key(jwk, jose, text);
    if (member(text, "alg"))
        jwk->algorithms &= algorithm_of(member(text, "alg"));
    jwk->id = slice_dup(text_of(member(text, "kid")));
    if (jwk->id && jwk->algorithms != 0 && is_for_verifying(text))
        return jwk;
    jwk_free(jwk);
    return NULL;
}

void jwk_set_parse(Slice text, JwkSet *set) {
    jose_cfg_auto_t *jose = quiet_jose();
    json_auto_t *document = parse(text);
    const json_t *keys = member(document, "keys");

    for (size_t i = 0; jose && set->count < JWK_SET_MAX && i < json_array_size(keys); i++)
        if ((set->keys[set->count] = jwk_new(jose, json_array_get(keys, i))))
            set->count++;
    ERR_clear_error();
}

void jwk_set_clear(JwkSet *set) {
    while (set->count > 0)
        jwk_free(set->keys[--set->count]);
}

static bool verify_edwards(EVP_PKEY *key, Slice content, Slice encoded) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    AUTO_BUFFER Buffer signature = {0};
    bool valid = context && base64_decode(encoded, BASE64_URL, &signature) && signature.size > 0 &&
                 EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
                 EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.size,
                                  (const unsigned char *)content.data, content.size) == 1;

    EVP_MD_CTX_free(context);
    return valid;
}

static bool jwk_verify(const Jwk *jwk, Slice token) {
    Slice signature = token, header, payload;

    slice_split(&signature, '.', &header);
    slice_split(&signature, '.', &payload);
    if (jwk->edwards)
        return verify_edwards(jwk->edwards, slice_head(token, header.size + 1 + payload.size),
                              signature);

    jose_cfg_auto_t *jose = quiet_jose();
    json_auto_t *jws =
        json_pack("{s:s%, s:s%, s:s%}", "protected", header.data, header.size, "payload",
                  payload.data, payload.size, "signature", signature.data, signature.size);
    return jose && jws && signature.size > 0 && jose_jws_ver(jose, jws, NULL, jwk->for_jose, true);
}

JwkVerdict jwk_set_verify(const JwkSet *set, Slice algorithm_name, Slice key_id, Slice token) {
    json_auto_t *name = parse(algorithm_name), *id = parse(key_id);
    Algorithm algorithm = algorithm_of(name);
    JwkVerdict verdict = JWK_UNKNOWN_KEY;

    if (algorithm == NO_ALGORITHM)
        return JWK_BAD_ALGORITHM;
    for (size_t i = 0; i < set->count && verdict != JWK_VALID; i++) {
        const Jwk *jwk = set->keys[i];

        if (key_id.data && (!json_is_string(id) || !slice_is(text_of(id), jwk->id)))
            continue;
        if ((jwk->algorithms & algorithm) && jwk_verify(jwk, token))
            verdict = JWK_VALID;
        /* With no id the verdict stays JWK_UNKNOWN_KEY, since the signer may be a new key. */
        else if (key_id.data)
            verdict = JWK_BAD_SIGNATURE;
    }
    ERR_clear_error();
    return verdict;
}
