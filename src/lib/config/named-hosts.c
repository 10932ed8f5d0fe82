#include "lib/config/named-hosts.h"

#include <fnmatch.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/expand.h"
#include "lib/contract/egress.h"
#include "lib/http/url.h"

/* Between the words of a DSN, of a list of hosts, or of JSON. */
#define SEPARATORS " \t\n;,\"'{}()?&"

/* A word and the key that it is the value of, as in "host=WORD" or "--host WORD". */
typedef struct Word {
    char *key, *text;
    const char *where;
    size_t group; /* the words of one variable form a group, and so do all arguments */
} Word;

typedef struct Words {
    Buffer all; /* of Word */
    char **places;
} Words;

static bool fits(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static size_t words_count(const Words *w) {
    return w->all.size / sizeof(Word);
}

static const Word *words_at(const Words *w, size_t i) {
    return (const Word *)w->all.data + i;
}

static void words_clear(Words *w) {
    for (size_t i = 0; i < words_count(w); i++) {
        free(words_at(w, i)->key);
        free(words_at(w, i)->text);
    }
    buffer_clear(&w->all);
    strv_clear(&w->places);
}

/* Strips the userinfo first, since a password in a URL may contain any separator. */
static void words_add(Words *w, Slice key, const char *value, const char *where, size_t group) {
    AUTO_BUFFER Buffer bare = {0};

    url_write_without_userinfo(&bare, slice_of(value));

    const char *rest = buffer_string(&bare);
    for (size_t size; (size = strcspn(rest += strspn(rest, SEPARATORS), SEPARATORS)) > 0;
         rest += size) {
        Slice text = {rest, size}, own_key;
        bool has_key =
            slice_split(&text, '=', &own_key) && !memchr(own_key.data, '/', own_key.size);
        Word word = {slice_dup(has_key ? own_key : key),
                     slice_dup(has_key ? text : (Slice){rest, size}), where, group};

        if (word.key && word.text)
            buffer_append(&w->all, (Slice){(char *)&word, sizeof word});
        if (!word.key || !word.text || w->all.failed) {
            free(word.key);
            free(word.text);
        }
    }
}

static void words_add_variables(Words *w, const ServerConfig *s, char *const *env) {
    for (; env && *env; env++) {
        Slice value = slice_of(*env), name;
        AUTO_BUFFER Buffer where = {0};

        slice_split(&value, '=', &name);
        buffer_printf(&where, "env.%.*s", SLICE_ARGS(name));
        if (proxy_variable_is_for_egress(*env) || secret_rules_cover(s->sandbox.secrets, *env) ||
            variable_is_named_as_secret(*env) ||
            (server_config_is_installed(s) && fits("@(npm_config_*|UV_*)", *env)) ||
            strv_push(&w->places, buffer_slice(&where)) < 0)
            continue;
        words_add(w, name, value.data, w->places[strv_length(w->places) - 1],
                  strv_length(w->places));
    }
}

static unsigned usual_port(const char *hint) {
    static const struct {
        const char *pattern;
        unsigned port;
    } known[] = {{"@(https|wss)", 443},
                 {"@(http|ws)", 80},
                 {"@(*postgres*|pg*|*_pg_*)", 5432},
                 {"*@(mysql|mariadb)*", 3306},
                 {"*@(redis|valkey)*", 6379},
                 {"*mongo*", 27017},
                 {"*@(mssql|sqlserver)*", 1433},
                 {"amqp", 5672},
                 {"amqps", 5671},
                 {"@(bolt|neo4j)*", 7687},
                 {"ldap", 389},
                 {"ldaps", 636},
                 {"@(ssh|sftp|git+ssh)", 22},
                 {"socks*", 1080}};

    for (size_t i = 0; i < ELEMENTSOF(known); i++)
        if (fits(known[i].pattern, hint))
            return known[i].port;
    return ANY_PORT;
}

static unsigned parse_port(Slice text) {
    uint64_t port;

    return decimal_parse(text, &port) && port <= UINT16_MAX ? (unsigned)port : ANY_PORT;
}

/* "DB_PORT" goes with "DB_HOST", "--port" with "--host", and in a DSN "port=" with "host=". */
static unsigned find_port(const Words *w, const Word *host) {
    const char *mark = strcasestr(host->key, "host")
                           ?: (strcasestr(host->key, "server") ?: strcasestr(host->key, "addr"));
    size_t stem = mark ? (size_t)(mark - host->key) : 0;
    const Word *next = host + 1 < words_at(w, words_count(w)) ? host + 1 : NULL;

    for (size_t i = 0; i < words_count(w); i++) {
        const Word *word = words_at(w, i);

        if (strncasecmp(word->key, host->key, stem) == 0 &&
            (strcasecmp(word->key + stem, "port") == 0 || strcasecmp(word->key, "-p") == 0) &&
            parse_port(slice_of(word->text)) != ANY_PORT &&
            (word->group == host->group || stem > 0 ||
             strcmp(host->key, host->where + strlen("env.")) == 0))
            return parse_port(slice_of(word->text));
    }
    /* As in "Server=db,1433". */
    return (next && next->group == host->group && host->group > 0 ? parse_port(slice_of(next->text))
                                                                  : ANY_PORT)
               ?: usual_port(host->key);
}

static bool read_host(const Words *w, const Word *word, NamedHost *found) {
    const char *mark = strstr(word->text, "://"), *start = mark ? mark + strlen("://") : word->text;
    AUTO_FREE char *scheme = mark ? strndup(word->text, (size_t)(mark - word->text)) : NULL;
    Authority authority;
    IpAddress address;

    if (fits("*@(version|redirect|callback|bind|listen)*", word->key) ||
        !authority_parse((Slice){start, strcspn(start, "/#")}, &authority))
        return false;
    slice_copy_to(found->host, authority.host);

    bool is_address = ip_address_parse(authority.host, &address);
    /* Skip plain numbers and wildcard listen addresses. */
    if (is_address ? !strpbrk(found->host, "123456789abcdefABCDEF") : !fits("*[a-z]*", found->host))
        return false;
    if (!scheme && !is_address && strcmp(found->host, "localhost") != 0 &&
        !(authority.port.data && strchr(found->host, '.')) &&
        !fits("@(-h|*@(host|hostname|endpoint|server|addr|address)?(s))", word->key))
        return false;
    if (scheme && !authority.port.data && !is_address && usual_port(scheme) == ANY_PORT)
        return false;
    found->port = authority.port.data ? parse_port(authority.port)
                  : scheme            ? usual_port(scheme)
                                      : find_port(w, word);
    snprintf(found->where, sizeof found->where, "%s", word->where);
    return true;
}

void named_hosts_find(const ServerConfig *s, Buffer *found) {
    CLEANUP(words_clear) Words w = {0};

    /* Skip the installer's arguments: it has a network of its own. */
    for (char **arg = s->argv + MAX(s->package.n_words, 1); *arg; arg++)
        words_add(&w, arg[-1][0] == '-' && **arg != '-' ? slice_of(arg[-1]) : SLICE(""), *arg,
                  "args", 0);
    words_add_variables(&w, s, s->env);
    for (size_t i = 0; i < s->access.n_users; i++)
        words_add_variables(&w, s, s->access.users[i].env);

    for (size_t i = 0; i < words_count(&w); i++) {
        NamedHost host = {0};

        if (read_host(&w, words_at(&w, i), &host))
            buffer_append(found, (Slice){(char *)&host, sizeof host});
    }
}
