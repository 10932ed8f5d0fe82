/* mcp-relay token. */
#include "cli/commands/token.h"

#include <fnmatch.h>
#include <stdio.h>
#include <time.h>

#include "cli/commands/portal-request.h"
#include "cli/commands/token-file.h"
#include "cli/common/commands.h"
#include "cli/common/directory.h"
#include "cli/common/new-token.h"
#include "cli/common/relay-config.h"
#include "lib/auth/token-limits.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/settings.h"
#include "lib/json/timestamp.h"

static struct {
    const char *label, *id, *expires;
    char **servers, **tools;
    bool all, read_only;
} options;

/* A token's id is the start of its hash, which is enough to tell a user's tokens apart. */
#define ID_SIZE 8

/* What each of these commands works on. */
typedef struct TokenWork {
    Instance instance; /* empty if no relay runs */
    char *user;        /* NULL for everyone */
    TokenFile file;
    char **in_setting;
} TokenWork;

static void work_clear(TokenWork *w) {
    instance_clear(&w->instance);
    free(w->user);
    token_file_close(&w->file);
    strv_clear(&w->in_setting);
}

#define AUTO_WORK(name) CLEANUP(work_clear) TokenWork name = {.file.lock = -1}

static bool work_begin(TokenWork *w, const Arguments *a, DirectoryFlags flags) {
    return portal_find_relay(a, token_file_config_of(a), &w->instance) &&
           (!a->operands[0] ||
            (w->user = directory_resolve(&w->instance, a->operands[0], flags))) &&
           token_file_open(&w->file, a, &w->instance);
}

static const char *format_time(int64_t seconds, const char *none, Timestamp *storage) {
    return seconds == 0 ? none : timestamp_format_utc(seconds, storage);
}

static void describe(const Token *token, json_object *out) {
    DigestText hash;
    Timestamp time;

    jtree_put_text(out, "id", slice_head(digest_format(&token->digest, &hash), ID_SIZE));
    jtree_put_text(out, "user", slice_of(token->user));
    jtree_put_text(out, "label", slice_of(token->label ?: ""));
    jtree_put_bytes(out, "created", slice_of(format_time(token->created, NULL, &time)));
    jtree_put_bytes(out, "expires", slice_of(format_time(token->expires, NULL, &time)));
    token_limits_describe(slice_of(token->limits), out);
}

static bool is_chosen(const Token *token, void *user) {
    DigestText hash;

    return (!user || strcmp(user, token->user) == 0) &&
           (!options.label || strcmp(options.label, token->label ?: "") == 0) &&
           (!options.id ||
            slice_is(slice_head(digest_format(&token->digest, &hash), ID_SIZE), options.id));
}

static json_object *describe_chosen(const TokenWork *w, json_object *out, const char *key) {
    json_object *all = jtree_add_array(out, key);

    for (const Token *t = w->file.tokens.all; t && t < w->file.tokens.all + w->file.tokens.count;
         t++)
        if (is_chosen(t, w->user))
            describe(t, jtree_add_object(all, NULL));
    return all;
}

static void print_tokens(const TokenWork *w, json_object *described) {
    size_t n = 0;
    TextTable t;

    text_table_init(&t,
                    (const char *[]){"ID", "USER", "CREATED", "EXPIRES", "LABEL", "ONLY", NULL});
    for (size_t i = 0; i < w->file.tokens.count && n < jtree_length(described); i++) {
        json_object *token = json_object_array_get_idx(described, n);
        const char *expires = jtree_get_string(token, "expires");
        AUTO_BUFFER Buffer limits = {0};

        if (!is_chosen(&w->file.tokens.all[i], w->user))
            continue;
        n++;
        token_limits_explain(&limits, slice_of(w->file.tokens.all[i].limits));
        text_table_add(&t, "%s", jtree_get_string(token, "id"));
        directory_add_cell(&t, token);
        text_table_add(&t, "%s", jtree_get_string(token, "created"));
        text_table_add(&t, "%s", *expires ? expires : "never");
        text_table_add(&t, "%s", jtree_get_string(token, "label"));
        text_table_add(&t, "%s", buffer_string(&limits));
    }
    text_table_print(&t);
}

static bool command_list(const Arguments *a, json_object *out) {
    AUTO_WORK(w);

    if (!work_begin(&w, a, 0))
        return false;

    json_object *all = describe_chosen(&w, out, "tokens");
    directory_add_names(&w.instance, all);
    if (!a->json)
        print_tokens(&w, all);
    return true;
}

static bool read_wishes(const char *user, Token *token, Buffer *limits) {
    const char *fault = token_user_fault(user),
               *limits_fault =
                   token_limits_write(limits, options.servers, options.tools, options.read_only);
    usec_t lifetime = 0;

    if (fault)
        log_error("the user's name %s", fault);
    else if (options.label &&
             (!text_is_printable(slice_of(options.label)) || strlen(options.label) > 200))
        log_error("a label must be at most 200 printable bytes");
    else if (options.expires && (!duration_parse(options.expires, &lifetime) || lifetime < SECOND))
        log_error("--expires takes a duration such as 12h or 90d");
    else if (limits_fault)
        log_error("--server and --tool %s", limits_fault);
    else {
        *token = (Token){(char *)user, (char *)options.label, .created = time(NULL),
                         .limits = limits->size > 0 ? limits->data : NULL};
        token->expires = lifetime > 0 ? token->created + (int64_t)(lifetime / SECOND) : 0;
        return true;
    }
    return false;
}

/* A token stands for a repeated request until half of its life is over. Then its successor is due.
 */
static bool is_as_wished(const Token *old, const Token *wished) {
    int64_t lifetime = wished->expires - wished->created;

    return wished->expires == 0 ? old->expires == 0
                                : old->expires - old->created == lifetime &&
                                      old->expires - wished->created > lifetime / 2;
}

/* Returns the token that the label stands for, if it does for the request or stands in its way. */
static const Token *find_labelled(const TokenWork *w, const Token *wished) {
    int64_t removed = options.label ? directory_time_of_removal(&w->instance, w->user) : 0;
    const Token *found = NULL;

    for (size_t i = 0; options.label && *options.label && i < w->file.tokens.count; i++) {
        const Token *old = &w->file.tokens.all[i];

        if (!is_chosen(old, w->user) || old->created < removed ||
            (old->expires > 0 && old->expires <= wished->created))
            continue;
        if (!slice_equal(slice_of(old->limits), slice_of(wished->limits)))
            return old;
        found = is_as_wished(old, wished) ? old : found;
    }
    return found;
}

static bool keep_labelled(const Arguments *a, const Token *old, const Token *wished,
                          json_object *out) {
    bool is_same = slice_equal(slice_of(old->limits), slice_of(wished->limits));

    describe(old, out);
    jtree_put_bool(out, "changed", false);
    /* Without --json the token is all of the output, and a script must not go on with none. */
    if (!is_same || !a->json)
        log_error("%s has a token \"%s\" already, %s; revoke that one, or give another label",
                  old->user, old->label,
                  is_same ? "which cannot be shown again" : "with other limits");
    return is_same && a->json;
}

static void warn_of_unknown_servers(const Arguments *a, const Instance *instance) {
    AUTO_JTREE json_object *run = token_file_config_of(a) ? NULL : instance_describe_run(instance);
    CLEANUP(relay_config_clear) RelayConfig relay = {0};

    relay_config_load_quietly(&relay,
                              token_file_config_of(a) ?: jtree_get_bytes(run, "config").data);
    for (char **glob = options.servers; *glob && relay.n_pools > 0; glob++) {
        bool fits = false;

        for (const PoolConfig *pool = relay.pools; pool < relay.pools + relay.n_pools; pool++)
            for (size_t i = 0; i < pool->n_servers; i++)
                fits |= fnmatch(*glob, pool->servers[i].name, FNM_NOESCAPE) == 0;
        if (!fits)
            log_warning("\"%s\" fits no server now%s", *glob,
                        strchr(*glob, ',') ? "; give --server once for each" : "");
    }
}

static bool command_add(const Arguments *a, json_object *out) {
    AUTO_BUFFER Buffer limits = {0};
    AUTO_WORK(w);
    NewToken secret;
    Token token;

    if (!work_begin(&w, a, DIRECTORY_NO_NEW_ADDRESS) || !read_wishes(w.user, &token, &limits))
        return false;

    if (options.servers)
        warn_of_unknown_servers(a, &w.instance);

    const Token *old = find_labelled(&w, &token);
    if (old)
        return keep_labelled(a, old, &token, out) && token_file_publish(&w.file, &w.in_setting);
    if (token_generate(&secret) < 0)
        return false;
    token.digest = secret.digest;
    if (tokens_add(&w.file.tokens, &token) < 0 || !token_file_save(&w.file))
        return false;

    bool is_published = token_file_publish(&w.file, &w.in_setting);
    describe(&token, out);
    jtree_put_bool(out, "changed", true);
    jtree_put_bytes(out, "token", slice_of(secret.text));
    if (!a->json) {
        log_info("this is the only time that the token is shown");
        puts(secret.text);
    }
    return is_published;
}

static bool revoke_in_file(TokenWork *w, json_object *out) {
    size_t count = jtree_length(describe_chosen(w, out, "revoked"));

    tokens_remove(&w->file.tokens, is_chosen, w->user);
    jtree_put_bool(out, "changed", count > 0);
    return (count == 0 || token_file_save(&w->file)) &&
           token_file_publish(&w->file, &w->in_setting);
}

static bool has_none_in_setting(const TokenWork *w) {
    const char *user = !w->user ? (w->in_setting ? w->in_setting[0] : NULL)
                       : strv_contains(w->in_setting, w->user) ? w->user
                                                               : NULL;

    if (user)
        log_error("\"%s\" still has a token in the \"auth\" setting: remove it there, and reload",
                  user);
    return !user;
}

static bool command_revoke(const Arguments *a, json_object *out) {
    AUTO_WORK(w);

    if (!work_begin(&w, a, 0))
        return false;

    bool ok = revoke_in_file(&w, out);
    if (ok && !a->json && jtree_get_bool(out, "changed"))
        print_escaped("revoked %zu of %s's tokens",
                      jtree_length(jtree_member(out, "revoked", json_type_array)),
                      a->operands[0] ?: "everyone");
    if (!options.label && !options.id)
        ok = portal_revoke(a, &w.instance, w.user, token_file_config_of(a), out) &&
             has_none_in_setting(&w) && ok;
    if (ok && w.user && !jtree_get_bool(out, "changed"))
        log_warning("nothing has changed: \"%s\" has no such token", a->operands[0]);
    return ok;
}

bool token_revoke_all_of(const Arguments *a, const char *user, bool *had_any) {
    AUTO_JTREE json_object *out = json_object_new_object();
    AUTO_WORK(w);
    bool ok = work_begin(&w, &(Arguments){.listen = a->listen, .state = a->state}, 0) &&
              (w.user = strdup(user)) && revoke_in_file(&w, out);

    *had_any = jtree_get_bool(out, "changed");
    return ok;
}

static const char *check_revoke(const Arguments *a) {
    if (options.all && (a->operands[0] || options.label || options.id))
        return "--all stands alone after 'token revoke'";
    return !options.all && !(a->operands[0] && *a->operands[0]) ? "a user is missing after 'revoke'"
                                                                : NULL;
}

static const CommandOption add_options[] = {
    {"label", OPTION_TEXT, &options.label, "TEXT",
     "say what it is for; a repeat then makes no second token"},
    {"server", OPTION_LIST, &options.servers, "GLOB", "open only these servers; may be repeated"},
    {"tool", OPTION_LIST, &options.tools, "GLOB", "open only these tools; may be repeated"},
    {"read-only", OPTION_FLAG, &options.read_only, NULL, "open only the tools with readOnlyHint"},
    {"expires", OPTION_TEXT, &options.expires, "DURATION", "such as 12h or 90d (default: never)"},
    {0},
};

static const CommandOption list_options[] = {
    {"label", OPTION_TEXT, &options.label, "TEXT", "only the tokens with this label"},
    {"id", OPTION_TEXT, &options.id, "ID", "only the token with this id"},
    {0},
};

static const CommandOption revoke_options[] = {
    {"label", OPTION_TEXT, &options.label, "TEXT", "only the tokens with this label"},
    {"id", OPTION_TEXT, &options.id, "ID", "only the token with this id"},
    {"all", OPTION_FLAG, &options.all, NULL, "everyone's tokens, and those of the portal"},
    {0},
};

const Command token_commands[] = {
    {"token", "add", "USER", 1, 1, TAKES_COMMON | TAKES_CONFIG, add_options,
     .summary = "Make a token, and show it once",
     .details = "It opens only what matches all of its options, and never more than USER may\n"
                "use.\n",
     .operate = command_add},
    {"token", "list", "[USER]", 0, 1, TAKES_COMMON | TAKES_CONFIG, list_options,
     .summary = "List the tokens", .operate = command_list},
    {"token", "revoke", "[USER]", 0, 1, TAKES_COMMON | TAKES_CONFIG, revoke_options,
     .summary = "Revoke a user's tokens",
     .details = "With only USER, that includes their apps, personal tokens and sign-ins at the\n"
                "portal, which must then be running. It ends their open streams and calls.\n",
     .check = check_revoke, .operate = command_revoke},
    {0},
};
