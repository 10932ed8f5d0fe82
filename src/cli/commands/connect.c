/* The help of 'mcp-relay connect'. That is a program of its own, and parses its options itself. */
#include "cli/common/commands.h"

static const CommandOption connect_options[] = {
    {"header", OPTION_TEXT, NULL, "'NAME: VALUE'",
     "send this too; ${VAR} in it is taken from the environment"},
    {"timeout", OPTION_TEXT, NULL, "TIME",
     "for a call with no sign of life (default: 10m; 0 for none)"},
    {"max-message-size", OPTION_TEXT, NULL, "SIZE", "in either direction (default: 32M)"},
    {"client-id", OPTION_TEXT, NULL, "ID", "a client that is registered with the issuer"},
    {"client-secret-file", OPTION_TEXT, NULL, "FILE", "that client's secret"},
    {"client-key-file", OPTION_TEXT, NULL, "FILE", "or its private key, in PEM"},
    {"client-metadata-url", OPTION_TEXT, NULL, "URL", "or a client metadata document"},
    {"redirect-port", OPTION_TEXT, NULL, "PORT",
     "in http://127.0.0.1:PORT/callback (default: any)"},
    {"scope", OPTION_TEXT, NULL, "'A B'", "ask for these, and not for those that the server names"},
    {"issuer", OPTION_TEXT, NULL, "URL", "accept this issuer, where the metadata names another"},
    {"param", OPTION_TEXT, NULL, "NAME=VALUE",
     "add this to the authorization request; may be repeated"},
    {"client-credentials", OPTION_FLAG, NULL, NULL, "sign in as the client itself, with no person"},
    {"assertion-file", OPTION_TEXT, NULL, "FILE", "sign in with this JWT of a workload's"},
    {"id-token-file", OPTION_TEXT, NULL, "FILE",
     "sign in with this ID token of an identity provider's"},
    {"idp-token-url", OPTION_TEXT, NULL, "URL", "that provider's token endpoint"},
    {"idp-client-id", OPTION_TEXT, NULL, "ID", "and the client there"},
    {0},
};

const Command connect_commands[] = {
    {"connect", NULL, "URL", 1, 1, 0, connect_options,
     .summary = "Be a stdio server that passes everything to a remote one",
     .details = "If the server asks for OAuth, you sign in with $BROWSER, or else xdg-open. The\n"
                "tokens are kept below $XDG_STATE_HOME/mcp-relay.\n"},
    {0},
};
