/* mcp-relay token. */
#include "cli/commands/token.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <time.h>

#include "cli/commands/portal-request.h"
#include "cli/common/commands.h"
#include "cli/common/instance.h"
#include "cli/common/new-token.h"
#include "cli/common/send-config.h"
#include "cli/common/text-table.h"
#include "cli/common/units.h"
#include "lib/auth/user.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/config/settings.h"
#include "lib/config/tokens.h"

static struct {
    const char *label, *id, *expires;
    bool all;
    bool is_removal; /* the user is being removed, which also voids their auth.tokens */
} options;

#define NO_SUCH_TOKEN \
    "\"%s\" has no such token; those in the \"auth\" setting are revoked by editing that"

/* A token's id is the start of its hash, which is enough to tell a user's tokens apart. */
#define ID_SIZE 8

static const char *format_time(int64_t seconds, const char *none, char storage[static 32]) {
    struct tm parts;

    if (seconds == 0 || !gmtime_r(&(time_t){seconds}, &parts))
        return none;
    strftime(storage, 32, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return storage;
}

static void describe(const Token *token, json_object *out) {
    DigestText hash;
    char time[32];

    jtree_put_text(out, "id", slice_head(digest_format(&token->digest, &hash), ID_SIZE));
    jtree_put_text(out, "user", slice_of(token->user));
    jtree_put_text(out, "label", slice_of(token->label ?: ""));
    jtree_put_bytes(out, "created", slice_of(format_time(token->created, NULL, time)));
    jtree_put_bytes(out, "expires", slice_of(format_time(token->expires, NULL, time)));
}

static bool is_chosen(const Token *token, const Arguments *a) {
    DigestText hash;

    return (!a->operands[0] || strcmp(a->operands[0], token->user) == 0) &&
           (!options.label || strcmp(options.label, token->label ?: "") == 0) &&
           (!options.id ||
            slice_is(slice_head(digest_format(&token->digest, &hash), ID_SIZE), options.id));
}

static void list(const Arguments *a, const Tokens *tokens, json_object *out) {
    json_object *all = jtree_add_array(out, "tokens");
    TextTable t;

    for (size_t i = 0; i < tokens->count; i++)
        if (is_chosen(&tokens->all[i], a))
            describe(&tokens->all[i], jtree_add_object(all, NULL));
    if (a->json)
        return;

    text_table_init(&t, (const char *[]){"ID", "USER", "CREATED", "EXPIRES", "LABEL", NULL});
    JTREE_FOREACH(token, all) {
        const char *expires = jtree_get_string(token, "expires");

        text_table_add(&t, "%s", jtree_get_string(token, "id"));
        text_table_add(&t, "%s", jtree_get_string(token, "user"));
        text_table_add(&t, "%s", jtree_get_string(token, "created"));
        text_table_add(&t, "%s", *expires ? expires : "never");
        text_table_add(&t, "%s", jtree_get_string(token, "label"));
    }
    text_table_print(&t);
}

static bool add(const Arguments *a, Tokens *tokens, NewToken *secret, json_object *out) {
    const char *fault = user_name_fault(slice_of(a->operands[0]));
    Token token = {(char *)a->operands[0], (char *)options.label, .created = time(NULL)};
    usec_t lifetime = 0;

    if (fault)
        log_error("the user's name %s", fault);
    else if (options.label &&
             (!text_is_printable(slice_of(options.label)) || strlen(options.label) > 200))
        log_error("a label must be at most 200 printable bytes");
    else if (options.expires && (!duration_parse(options.expires, &lifetime) || lifetime < SECOND))
        log_error("--expires takes a duration such as 12h or 90d");
    else if (token_generate(secret) == 0) {
        token.digest = secret->digest;
        token.expires = lifetime > 0 ? token.created + (int64_t)(lifetime / SECOND) : 0;
        describe(&token, out);
        return tokens_add(tokens, &token) == 0;
    }
    return false;
}

static bool is_revoked(const Token *token, void *arguments) {
    return is_chosen(token, arguments);
}

static bool revoke_chosen(const Arguments *a, Tokens *tokens, json_object *out) {
    json_object *revoked = jtree_add_array(out, "revoked");

    for (size_t i = tokens->count; i-- > 0;)
        if (is_chosen(&tokens->all[i], a))
            describe(&tokens->all[i], jtree_add_object(revoked, NULL));
    tokens_remove(tokens, is_revoked, (void *)a);
    if (jtree_length(revoked) == 0)
        log_error(NO_SUCH_TOKEN, a->operands[0]);
    return jtree_length(revoked) > 0;
}

/* Returns the configuration's path, or NULL if a run must be asked for it. */
static const char *config_of(const Arguments *a) {
    bool installed = !a->listen && !a->state && geteuid() == 0 && access(PKGSYSCONFDIR, F_OK) == 0;

    return a->config ?: installed ? PKGSYSCONFDIR : NULL;
}

static bool revokes_all(const Arguments *a) {
    return strcmp(a->action, "revoke") == 0 && !options.label && !options.id;
}

static char *find_file(const Arguments *a) {
    CLEANUP(instance_clear) Instance instance = {0};
    const char *config = config_of(a);

    if (a->config && access(a->config, F_OK) < 0) {
        log_errno(-errno, "%s", a->config);
        return NULL;
    }
    if (config)
        return tokens_path_for(config);
    if (!instance_find(a, &instance))
        return NULL;

    AUTO_JTREE json_object *run = instance_describe_run(&instance);
    return run ? strdup(jtree_get_string(run, "tokens")) : NULL;
}

/* Sends the token file to a front. Returns true if the command has had its intended effect. */
static bool tell_front(const Arguments *a, const char *runtime, const char *path) {
    AUTO_JTREE json_object *reply = send_tokens_and_ask(runtime, path);

    if (!reply) {
        log_error(
            "the file is changed, but a running relay does not know yet: try 'mcp-relay reload'");
        return false;
    }
    if (!jtree_get_bool(reply, "asksForLogin"))
        log_warning("tokens count only once \"auth\" is an object, such as {}");
    JTREE_FOREACH(user, jtree_member(reply, "usersInSetting", json_type_array))
        if (revokes_all(a) && !options.is_removal &&
            (!a->operands[0] || strcmp(a->operands[0], json_object_get_string(user)) == 0)) {
            log_error(
                "\"%s\" still has a token in the \"auth\" setting: remove it there, and reload",
                json_object_get_string(user));
            return false;
        }
    return true;
}

/* Updates every running front that uses the file. A stopped one reads it when it starts. */
static bool tell_fronts(const Arguments *a, const char *path) {
    AUTO_FREE char *installed = tokens_path_for(PKGSYSCONFDIR);
    AUTO_STRV char **runtimes = instance_find_runs_with_tokens(path);
    bool ok = true;

    if (installed && strcmp(installed, path) == 0 && units_are_available() &&
        unit_is_active(MAIN_UNIT))
        ok = strv_push(&runtimes, SLICE(RUNTIME_DIR)) == 0;
    for (char **runtime = runtimes; runtime && *runtime; runtime++)
        ok &= tell_front(a, *runtime, path);
    return ok;
}

static bool change(const Arguments *a, const char *path, Tokens *tokens, json_object *out) {
    bool adding = strcmp(a->action, "add") == 0;
    AUTO_BUFFER Buffer text = {0};
    NewToken secret;

    if (!(adding ? add(a, tokens, &secret, out) : revoke_chosen(a, tokens, out)))
        return false;
    tokens_write_file(&text, tokens);
    if (text.size > TOKEN_FILE_MAX) {
        log_error("%s would be larger than %zu MiB: revoke tokens that are not needed", path,
                  TOKEN_FILE_MAX / MIB);
        return false;
    }

    int r = text.failed ? -ENOMEM : path_replace_file(path, buffer_slice(&text));
    if (r < 0) {
        log_errno(r, "cannot write %s", path);
        return false;
    }

    bool told = tell_fronts(a, path);
    if (adding)
        jtree_put_bytes(out, "token", slice_of(secret.text));
    if (adding && !a->json) {
        log_info("this is the only time that the token is shown");
        puts(secret.text);
    } else if (!a->json)
        print_escaped("revoked %zu of %s's tokens",
                      jtree_length(jtree_member(out, "revoked", json_type_array)),
                      a->operands[0] ?: "everyone");
    return told;
}

static bool has_any_chosen(const Arguments *a, const Tokens *tokens) {
    for (size_t i = 0; i < tokens->count; i++)
        if (is_chosen(&tokens->all[i], a))
            return true;
    return false;
}

static bool work_on_file(const Arguments *a, bool may_have_none, json_object *out) {
    CLEANUP(tokens_clear) Tokens tokens = {0};
    AUTO_FREE char *path = find_file(a);
    AUTO_FREE char *dir = path ? path_dir_of(path) : NULL;
    /* Lock the directory, so that concurrent commands do not lose each other's changes. */
    AUTO_CLOSE int lock = dir ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    Report report = {0};

    if (!path)
        return false;
    if (lock < 0 || flock(lock, LOCK_EX) < 0) {
        log_errno(-errno, "cannot lock the folder of %s", path);
        return false;
    }
    tokens_load_file(path, &report, &tokens);
    if (report.n_errors > 0)
        return false;
    if (may_have_none && !has_any_chosen(a, &tokens))
        return tell_fronts(a, path);
    if (strcmp(a->action, "list") != 0)
        return change(a, path, &tokens, out);
    list(a, &tokens, out);
    return true;
}

static bool command_token(const Arguments *a, json_object *out) {
    bool ok = work_on_file(a, revokes_all(a), out);

    if (!revokes_all(a))
        return ok;
    if (!portal_revoke(a, a->operands[0], config_of(a), out) || !ok)
        return false;
    if (options.all || jtree_member(out, "revoked", json_type_array) ||
        jtree_get_int(out, "grants") > 0)
        return true;
    log_error(NO_SUCH_TOKEN, a->operands[0]);
    return false;
}

bool token_revoke_all_of(const Arguments *a, const char *user) {
    AUTO_JTREE json_object *unused = json_object_new_object();

    options.is_removal = true;
    return work_on_file(&(Arguments){.listen = a->listen,
                                     .state = a->state,
                                     .json = true,
                                     .action = "revoke",
                                     .operands = {(char *)user}},
                        true, unused);
}

static const char *check_revoke(const Arguments *a) {
    if (options.all && (a->operands[0] || options.label || options.id))
        return "--all stands alone after 'token revoke'";
    return !options.all && !a->operands[0] ? "a user is missing after 'revoke'" : NULL;
}

static const CommandOption add_options[] = {
    {"label", OPTION_TEXT, &options.label, "TEXT", "say what it is for"},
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
     .summary = "Make a token, and show it once", .operate = command_token},
    {"token", "list", "[USER]", 0, 1, TAKES_COMMON | TAKES_CONFIG, list_options,
     .summary = "List the tokens", .operate = command_token},
    {"token", "revoke", "[USER]", 0, 1, TAKES_COMMON | TAKES_CONFIG, revoke_options,
     .summary = "Revoke a user's tokens", .check = check_revoke, .operate = command_token},
    {0},
};
