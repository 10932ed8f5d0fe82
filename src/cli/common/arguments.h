/* The subcommands of mcp-relay. Each returns an exit status. */
#pragma once

#include "lib/json/json-tree.h"

typedef struct Arguments {
    const char *config, *listen, *state, *pool;
    const char *operand;
    const char *more[3]; /* the operands after the first */
    const char *user, *label, *id, *expires, *since, *by, *to;
    char **env;    /* NAME=VALUE, from --env */
    char **words;  /* to search for */
    Buffer claims; /* see user.h */
    char *const *command;
    bool json, probe, front, portal, sockets, wait, cancel, admin, password_stdin, telemetry, csv;
    bool all, revoke_tokens, dry_run, approve;
    bool is_removal; /* of the user, which also ends their tokens in the setting */
} Arguments;

int command_run(const Arguments *arguments);
int command_check(const Arguments *arguments);
/* Takes the version that was installed. Prints the units of the pools that cannot run on. */
int command_post_upgrade(const Arguments *arguments);

/* These print for people unless arguments->json is set, and put their result in `out`. */
bool command_status(const Arguments *arguments, json_object *out);
bool command_sessions(const Arguments *arguments, json_object *out);
bool command_kill(const Arguments *arguments, json_object *out);
bool command_access(const Arguments *arguments, json_object *out);
bool command_tools(const Arguments *arguments, json_object *out);
bool command_hosts(const Arguments *arguments, json_object *out);
bool command_restart(const Arguments *arguments, json_object *out);
bool command_reload(const Arguments *arguments, json_object *out);
bool command_update(const Arguments *arguments, json_object *out);
bool command_rollback(const Arguments *arguments, json_object *out);
bool command_search(const Arguments *arguments, json_object *out);
bool command_add(const Arguments *arguments, json_object *out);
bool command_remove(const Arguments *arguments, json_object *out);
bool command_adopt(const Arguments *arguments, json_object *out);
bool command_drain(const Arguments *arguments, json_object *out);
bool command_token(const Arguments *arguments, json_object *out);
bool command_user(const Arguments *arguments, json_object *out);
bool command_credential(const Arguments *arguments, json_object *out);
/*
 * For 'token revoke': the user's grants and sign-ins, or everyone's, if the portal is on. With no
 * `config`, it is that of a run.
 */
bool people_revoke(const Arguments *arguments, const char *config, json_object *out);
bool command_usage(const Arguments *arguments, json_object *out);
bool command_backup(const Arguments *arguments, json_object *out);
bool command_restore(const Arguments *arguments, json_object *out);
