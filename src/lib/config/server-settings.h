/* The table of a server's settings, and what it reads them into. server-config.c does the rest. */
#pragma once

#include "lib/config/server-config.h"
#include "lib/config/settings.h"

#define SERVER_NAME_MAX 128

/* A server while it is being read. */
typedef struct ServerDraft {
    ServerConfig server;
    Slice command;
    char **args;
    bool is_split; /* the command was given as a list of words */
    bool disabled, install;
    NameRules clients_tools; /* from clients' own keys, such as "disabledTools" */
} ServerDraft;

/* Its offsets are those of a ServerDraft. */
extern const Setting server_settings[];
extern const SettingType type_server;

/* Reads a list of words, which may hold ${process.id} and the like. */
void server_args_read(Document *d, const char *key, Slice value, void *field);

/* Returns true if nginx would pass the path's segments through unchanged. */
bool server_path_is_routable(Slice path);
