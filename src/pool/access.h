/* What a caller may do with a server, and which credentials its processes get. No I/O. */
#pragma once

#include "base/digest.h"
#include "config/access-config.h"
#include "protocol/mcp/splice.h"

/* Who is asking. */
typedef struct Caller {
    Slice user, address;
    Slice claims;  /* see user.h */
    Slice headers; /* those that `headerEnv` names, as "HEADER:VALUE" lines */
} Caller;

bool access_allows(const AccessConfig *access, const Caller *caller);

/* The scopes that `allow` names outright, with spaces between: any of them would let a caller in.
 */
void access_write_scopes(Buffer *out, const AccessConfig *access);

/* `name` is a JSON value. */
bool access_allows_tool(const AccessConfig *access, const Caller *caller, Slice name);

/* Takes the tools that the caller may not use out of a reply to tools/list. */
void access_filter_tools(const AccessConfig *access, const Caller *caller, Splice *s);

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
