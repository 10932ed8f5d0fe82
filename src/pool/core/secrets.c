#include "pool/core/secrets.h"

#include <fnmatch.h>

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
