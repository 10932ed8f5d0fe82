#include "injector/keyring.h"

#include <ctype.h>
#include <errno.h>

#include "lib/base/base64.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/http/host-list.h"

int alias_init(Alias *alias, Buffer *real, Buffer *shown) {
    size_t size = real->size;

    *alias = (Alias){buffer_take(real), buffer_take(shown), size};
    if (alias->real && alias->shown)
        return 0;
    alias_clear(alias);
    return -ENOMEM;
}

void alias_clear(Alias *alias) {
    free(alias->real);
    free(alias->shown);
    *alias = (Alias){0};
}

/* Writes a key in one of the encodings in which a host may echo it. */
typedef void (*Encoding)(Buffer *out, Slice key, size_t variant);

static void encode_plainly(Buffer *out, Slice key, size_t variant) {
    buffer_append(out, key);
}

/* Some encoders leave a slash as it is, and some write hex digits in lower case. */
static void encode_for_url(Buffer *out, Slice key, size_t variant) {
    for (size_t i = 0; i < key.size; i++) {
        unsigned char c = (unsigned char)key.data[i];

        if (isalnum(c) || strchr(variant & 1 ? "-._~/" : "-._~", c))
            buffer_append_char(out, (char)c);
        else
            buffer_printf(out, variant & 2 ? "%%%02x" : "%%%02X", c);
    }
}

/* What JSON encoders escape beyond the minimum: nothing; a slash (PHP); Gson's set; .NET's set. */
static const struct {
    const char *by_backslash, *by_number;
    bool is_upper_case;
} json_styles[] = {{"\"\\", ""}, {"\"\\/", ""}, {"\"\\", "&'<=>"}, {"\\", "\"&'+<>`", true}};

static void encode_for_json(Buffer *out, Slice key, size_t style) {
    for (size_t i = 0; i < key.size; i++)
        if (strchr(json_styles[style].by_number, key.data[i]))
            buffer_printf(out, json_styles[style].is_upper_case ? "\\u%04X" : "\\u%04x",
                          (unsigned)key.data[i]);
        else
            buffer_printf(out, "%s%c",
                          strchr(json_styles[style].by_backslash, key.data[i]) ? "\\" : "",
                          key.data[i]);
}

/* Writes the part of a key's base64 that is independent of its context, at one of 3 alignments. */
static void encode_as_base64(Buffer *out, Slice key, size_t offset) {
    Slice rest = slice_skip(key, offset);

    base64_encode(out, slice_head(rest, rest.size - rest.size % 3), BASE64_PADDED);
}

static bool has_alias(const Keyring *k, const char *real) {
    for (size_t i = 0; i < k->n_aliases; i++)
        if (strcmp(k->aliases[i].real, real) == 0)
            return true;
    return false;
}

static int add_alias(Keyring *k, const InjectedKey *key, Encoding encode, size_t variant) {
    AUTO_BUFFER Buffer real = {0}, shown = {0};

    encode(&real, slice_of(key->value), variant);
    encode(&shown, slice_of(key->placeholder), variant);
    if (real.size < SECRET_SIZE_MIN || has_alias(k, real.data))
        return real.failed ? -ENOMEM : 0;
    if (shown.size == 0)
        buffer_append(&shown, slice_of(key->placeholder));
    if (k->n_aliases == ALIASES_MAX) {
        alias_clear(&k->aliases[0]);
        memmove(k->aliases, k->aliases + 1, --k->n_aliases * sizeof *k->aliases);
    }

    int r = alias_init(&k->aliases[k->n_aliases], &real, &shown);
    k->n_aliases += r == 0;
    return r;
}

static int add_aliases(Keyring *k, const InjectedKey *key) {
    static const struct {
        Encoding encode;
        size_t n_variants;
    } forms[] = {{encode_plainly, 1},
                 {encode_for_url, 4},
                 {encode_for_json, ELEMENTSOF(json_styles)},
                 {encode_as_base64, 3}};
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(forms); i++)
        for (size_t variant = 0; r == 0 && key->value && variant < forms[i].n_variants; variant++)
            r = add_alias(k, key, forms[i].encode, variant);
    return r;
}

/* A key that is not printable is never sent: a newline in it would end its header. */
int keyring_update(Keyring *k, char *const *env) {
    for (InjectedKey *key = k->keys; key < k->keys + k->n_keys; key++) {
        Slice value = slice_trim(slice_of(strv_env_get(env, slice_of(key->rule.variable))));

        free(TAKE_PTR(key->value));
        if (key->placeholder && value.size > 0 && text_is_printable(value) &&
            !(key->value = slice_dup(value)))
            return -ENOMEM;
    }
    /* Two rounds, since the first may evict an alias of a key that has not changed. */
    for (size_t i = 0; i < 2 * k->n_keys; i++)
        if (add_aliases(k, &k->keys[i % k->n_keys]) < 0)
            return -ENOMEM;
    return 0;
}

int keyring_init(Keyring *k, char *const *rules, char *const *env) {
    if (!(k->keys = calloc(strv_length(rules) + 1, sizeof *k->keys)))
        return -ENOMEM;
    for (; rules && *rules; rules++) {
        InjectedKey *key = &k->keys[k->n_keys++];
        AUTO_BUFFER Buffer placeholder = {0};

        if (!secret_rule_parse(*rules, &key->rule))
            return -EBADMSG;

        Slice variable = slice_of(key->rule.variable),
              value = slice_of(strv_env_get(env, variable));
        secret_write_placeholder(&placeholder, variable, value);
        if (value.size > 0 && !(key->placeholder = buffer_take(&placeholder)))
            return -ENOMEM;
    }
    return keyring_update(k, env);
}

void keyring_clear(Keyring *k) {
    for (size_t i = 0; i < k->n_keys; i++) {
        secret_rule_clear(&k->keys[i].rule);
        free(k->keys[i].value);
        free(k->keys[i].placeholder);
    }
    for (size_t i = 0; i < k->n_aliases; i++)
        alias_clear(&k->aliases[i]);
    free(k->keys);
    *k = (Keyring){0};
}

bool keyring_has_host(const Keyring *k, const char *host, unsigned port) {
    for (size_t i = 0; i < k->n_keys; i++)
        if (host_list_has(k->keys[i].rule.hosts, slice_of(host), port))
            return true;
    return false;
}
