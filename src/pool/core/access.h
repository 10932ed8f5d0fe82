/* What a caller may do with a server, and which credentials its processes get. No I/O. */
#pragma once

#include "base/digest.h"
#include "base/json.h"
#include "config/access-config.h"
#include "protocol/mcp/splice.h"
#include "protocol/token/user.h"

bool access_allows(const AccessConfig *access, const Caller *caller);

/* The scopes that `allow` names outright, with spaces between: any of them would let a caller in.
 */
void access_write_scopes(Buffer *out, const AccessConfig *access);

/* Whether it is anything but a call of a tool that is closed to the caller. */
bool access_allows_request(const AccessConfig *access, const Caller *caller,
                           const Message *request);

/* Takes the tools that the caller may not use out of a reply to tools/list. */
void access_filter_tools(const AccessConfig *access, const Caller *caller, Splice *s);

/* Whether the same rules on tools apply to the caller under both. */
bool access_gives_same_tools(const AccessConfig *a, const AccessConfig *b, const Caller *caller);

/* Each fills in "allowed", and in "rule" the setting that decides it. */
void access_explain_server(const AccessConfig *access, const Caller *caller, json_object *out);
void access_explain_tool(const AccessConfig *access, const Caller *caller, const char *tool,
                         json_object *out);

/* Keeps shared caches from passing one caller's result on to another. */
void access_keep_private(const AccessConfig *access, Splice *s);

/* The variables that are the caller's own. A zeroed one stands for none. */
typedef struct Credentials {
    char **env;
    Digest digest;
} Credentials;

/* Fills zeroed Credentials. Fails with -ENOKEY if a header is not there. */
int access_credentials(const AccessConfig *access, const Caller *caller, Credentials *credentials);
void credentials_clear(Credentials *credentials);
