#include "pool/core/secrets.h"

#include <errno.h>
#include <fnmatch.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/contract/connect.h"
#include "lib/contract/egress.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

static bool shows(Slice json, Slice secret) {
    AUTO_FREE char *text = secret.size >= SECRET_SIZE_MIN ? slice_dup(secret) : NULL;
    AUTO_BUFFER Buffer escaped = {0};

    if (secret.size < SECRET_SIZE_MIN)
        return false;
    jwrite_string(&escaped, text ?: "");
    return !text || escaped.failed || memmem(json.data, json.size, secret.data, secret.size) ||
           memmem(json.data, json.size, escaped.data + 1, escaped.size - 2);
}

static Slice value_of(const char *assignment) {
    return slice_of(strchr(assignment, '=') ? strchr(assignment, '=') + 1 : NULL);
}

static bool shows_any_value(Slice json, char *const *assignments) {
    for (; assignments && *assignments; assignments++)
        if (shows(json, value_of(*assignments)))
            return true;
    return false;
}

static Slice password_in_url(const char *text) {
    const char *start = strstr(text, "://");
    Slice rest = start ? (Slice){start + 3, strcspn(start + 3, "/")} : SLICE_NONE, login, user;

    return slice_split(&rest, '@', &login) && slice_split(&login, ':', &user) ? login : SLICE_NONE;
}

static bool is_secrets_option(const char *word) {
    static const char *const options[] = {"-*key*", "-*token*", "-*secret*", "-*pass*"};

    for (size_t i = 0; i < ELEMENTSOF(options); i++)
        if (fnmatch(options[i], word, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool text_shows_secret(Slice json, const ServerConfig *config, char *const *own_env) {
    for (char **word = config->argv; word && *word; word++)
        if (shows(json, password_in_url(*word)) ||
            (is_secrets_option(*word) &&
             shows(json, strchr(*word, '=') ? value_of(*word) : slice_of(word[1]))))
            return true;
    for (char **variable = config->env; variable && *variable; variable++)
        if (shows(json, password_in_url(*variable)))
            return true;
    return shows_any_value(json, config->secrets) || shows_any_value(json, own_env);
}

#define TOKEN_NAME "OAuth token"
#define TOKENS_KEPT 4

typedef struct SecretsFound {
    Mask **mask;
    const ServerConfig *config;
    char *const *own_env;
    bool has_failed;
} SecretsFound;

/* A key in base64 may begin with a slash too, but has no dot, and names no directory here. */
static bool is_path(Slice value) {
    Slice rest = slice_skip(value, 1), first;

    if (memchr(value.data, KEEPER_MARK_ID[0], value.size) ||
        slice_starts_with(value, SLICE("./")) || slice_starts_with(value, SLICE("../")) ||
        slice_starts_with(value, SLICE("~/")))
        return true;
    if (value.data[0] != '/' || !slice_split(&rest, '/', &first) || first.size == 0)
        return false;

    AUTO_FREE char *top = slice_dup(slice_head(value, first.size + 1));
    return memchr(value.data, '.', value.size) || path_is_dir(top);
}

static void add(SecretsFound *f, Slice name, Slice value) {
    value = slice_trim(value);
    if (value.size >= MASK_SIZE_MIN && !is_path(value))
        f->has_failed |= mask_add(f->mask, name, value) < 0;
}

/* A server that parses a URL has its parts decoded. */
static void add_url_part(SecretsFound *f, Slice name, Slice part) {
    AUTO_BUFFER Buffer decoded = {0};

    add(f, name, part);
    while (part.size > 0) {
        char c = slice_take(&part, 1).data[0];

        if (c == '%' && part.size >= 2 && hex_parse(slice_head(part, 2), &c))
            part = slice_skip(part, 2);
        buffer_append_char(&decoded, c);
    }
    f->has_failed |= decoded.failed;
    add(f, name, slice_of(buffer_string(&decoded)));
}

static void add_from_url(SecretsFound *f, Slice name, const char *text) {
    Slice login = strstr(text, "://") ? url_find_userinfo(strstr(text, "://")) : SLICE_NONE, part;

    if (!login.data)
        return;
    /* Over HTTP, a long name with no password is a token. */
    if (slice_split(&login, ':', &part) && login.size > 0)
        add_url_part(f, name, login);
    else if (strstr(text, "https://") || strstr(text, "http://"))
        add_url_part(f, name, part);
    for (const char *at = strchrnul(text, '?'); *at; at = part.data + part.size) {
        Slice value = part = (Slice){at + 1, strcspn(at + 1, "&; ")}, key;

        if (slice_split(&value, '=', &key) && name_is_of_secret(key))
            add_url_part(f, key, value);
    }
}

/* As in a header that is given to a bridge, or in a database's connection string. */
static void add_from_within(SecretsFound *f, Slice name, const char *text) {
    static const char *const leads[] = {"Bearer ", "password=", "pwd="};

    add_from_url(f, name, text);
    for (size_t i = 0; i < ELEMENTSOF(leads); i++)
        for (const char *at = text; (at = strcasestr(at, leads[i]));) {
            at += strlen(leads[i]);
            add(f, name, (Slice){at, strcspn(at, i == 0 ? "\"', \n" : ";& \n")});
        }
}

/* Puts in the user's own values, as the keeper and mcp-relay-connect will. */
static const char *expand_own(SecretsFound *f, const char *text, Buffer *out) {
    buffer_reset(out);
    for (Slice rest = slice_of(text), name; rest.size > 0;) {
        if (!slice_starts_with(rest, SLICE(KEEPER_MARK_USER)) &&
            !slice_starts_with(rest, SLICE(CONNECT_MARK))) {
            buffer_append(out, slice_take(&rest, 1));
            continue;
        }
        rest = slice_skip(rest, strlen(CONNECT_MARK));
        slice_split(&rest, '}', &name);
        buffer_append(out, slice_of(strv_env_get(f->own_env, name)
                                        ?: strv_env_get(f->config->env, name) ?: ""));
    }
    f->has_failed |= out->failed;
    return buffer_string(out);
}

/* Only the last word, since a server may repeat a key without its "Bearer". */
static void add_from_headers(SecretsFound *f, Slice headers) {
    for (Slice line, name; slice_split(&headers, '\n', &line) && slice_split(&line, ':', &name);) {
        const char *space = memrchr(line.data, ' ', line.size);

        if (name_is_of_secret(name) || slice_is_nocase(name, "Authorization"))
            add(f, name, slice_skip(line, space ? (size_t)(space - line.data) : 0));
        for (Slice cookie, key; slice_is_nocase(name, "Cookie") && line.size > 0;) {
            slice_split(&line, ';', &cookie);
            add(f, name, slice_split(&cookie, '=', &key) ? cookie : key);
        }
    }
}

static void add_from_variables(SecretsFound *f, char *const *env) {
    AUTO_BUFFER Buffer storage = {0};

    for (; env && *env; env++) {
        Slice value = slice_of(expand_own(f, *env, &storage)), name;

        slice_split(&value, '=', &name);
        slice_eat(&name, SLICE(USER_VALUE_PREFIX));
        if (slice_is(name, CONNECT_HEADERS))
            add_from_headers(f, value);
        else if (slice_is(name, CONNECT_TOKEN))
            add(f, SLICE(TOKEN_NAME), value);
        else if (name_is_of_secret(name) || secret_rules_cover(f->config->sandbox.secrets, *env))
            add(f, name, value);
        add_from_within(f, slice_is(name, CONNECT_URL) ? SLICE("password") : name, value.data);
    }
}

static void add_from_arguments(SecretsFound *f) {
    AUTO_BUFFER Buffer storage = {0};

    for (char **word = f->config->argv; word && *word; word++) {
        Slice value = slice_of(*word), name;
        bool has_value = slice_split(&value, '=', &name);

        if (**word == '-' && name_is_of_secret(name) && (has_value || word[1]))
            add(f, slice_skip(name, strspn(*word, "-")),
                slice_of(expand_own(f, has_value ? value.data : word[1], &storage)));
        add_from_within(f, SLICE("password"), expand_own(f, *word, &storage));
    }
}

int secrets_add_to_mask(Mask **mask, const ServerConfig *config, char *const *own_env) {
    SecretsFound f = {mask, config, own_env};

    add_from_variables(&f, own_env);
    add_from_variables(&f, config->env);
    add_from_variables(&f, config->used_secrets);
    add_from_arguments(&f);
    return f.has_failed ? -ENOMEM : 0;
}

int secrets_add_token(Mask **mask, const char *token) {
    mask_keep_latest(*mask, TOKEN_NAME, TOKENS_KEPT - 1);
    return mask_add(mask, SLICE(TOKEN_NAME), slice_of(token));
}

bool secrets_write_masked(Buffer *out, const MaskConfig *config, const Mask *mask, Slice text,
                          MaskedKind kind) {
    AUTO_BUFFER Buffer first = {0};
    bool is_json = kind != MASKED_TEXT, is_message = kind == MASKED_MESSAGE;

    if (!config->is_on || config->patterns.count == 0 || !is_json)
        return config->is_on && mask_write(out, mask, text, is_json);
    if (!mask_write(&first, mask, text, true))
        return mask_patterns_write(out, &config->patterns, text, is_message);
    out->failed |= first.failed;
    if (!first.failed &&
        !mask_patterns_write(out, &config->patterns, buffer_slice(&first), is_message))
        buffer_append(out, buffer_slice(&first));
    return true;
}
