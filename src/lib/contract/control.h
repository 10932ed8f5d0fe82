/*
 * The control protocol, by which mcp-relay, the portal and the status program talk to the daemons.
 * A client connects, writes one JSON object on a line, and gets one back.
 *
 * A request has "command". A reply has "contract" (see version.h), "error" if the command failed,
 * and possibly "log", the lines that were logged meanwhile. "again" asks the client to retry soon.
 *
 * The sockets are in a runtime directory: RUNTIME_DIR for the installed service, and a temporary
 * one for 'mcp-relay run'. A socket's directory decides which commands it accepts.
 *
 *   pools/NAME.sock       a pool's link (see link.h), for the front
 *   pools/.hub.sock       the hub's link, for the front
 *   pools/.draining       an empty file that tells a new front that the node is draining
 *   observe/NAME.sock     a pool's read-only commands, for the status program
 *   portal/NAME.sock      a pool's commands for the portal, none of which starts a process
 *   portal/.hub.sock      the hub's commands for the portal
 *   portal/.front.sock    the front's commands for the portal
 *   portal/.additions.sock  see addition.h
 *   control/NAME.sock     all of a pool's commands, for the administrator
 *   control/.front.sock   the front's commands
 *   control/.hub.sock     the hub's commands
 *   control/.portal.sock  the portal's commands
 *   control/.run.sock     the commands of 'mcp-relay run'
 *   .telemetry.sock       the commands of mcp-relay-telemetry, in observe/, portal/ and control/
 *
 * The pool and the hub:
 *
 *   status       The daemon's part of 'mcp-relay status --json'.
 *   sessions     Lists "sessions"; with "session", those whose id has that prefix. A pool's first
 *                page has "processes" too. While a reply has "next", the client asks again with
 *                that as "after". With "detailed", a pool adds "memoryBytes" and the "tool" that
 *                runs. A hub's session lists those in the pools that are its "members".
 *   switched     From the portal: the "user" has switched something, so their clients are told.
 *   kill         Ends the "session", or all sessions of the "user", paged in the same way. The
 *                reply counts the "sessions" and "calls". With a "server" and a "pid", a pool stops
 *                that process, unless a session uses it.
 *   restart      Exits at a good moment (see link/restart.h), after "timeout" seconds at the
 *                latest. With a "server", a pool replaces only that server's processes.
 *
 * The pool, for mcp-relay. A "pool file" is the bytes that pool_source_put() adds.
 *
 *   reload       Puts a pool file into effect. Takes "checked", "hasNeighbours" and "hasLogin",
 *                and optionally the descriptor of the file of approved tools.
 *   records      Flushes its call records. Optionally takes the descriptor of TELEMETRY_DIR.
 *   access       For a "user" with "claims", explains the "tools" of a "server", or all "servers".
 *                With "arguments", judges a call of each tool. "definitions" has their hints.
 *                "withKnownTools" explains the cached tools of all servers. The portal may send it,
 *                and also "hosts", and "restart" with a "server".
 *   hosts        The "hosts" that the sandboxes of a "server" have tried to reach.
 *   probe        Starts a "server" of a pool file that need not be in effect, and lists its tools.
 *                A failure may say that the server "wantsOauth".
 *   tools        Starts a "server". Returns its "tools" as JSON text or a "failure", and the
 *                "withheld" ones.
 *   approve      Trusts one withheld "tool" of a "server", optionally only if it has that "hash";
 *                or all of them. Returns those that are "approved". The portal may send it too.
 *   snapshot     Takes a "server", a "person" and a pipe. Replies once nothing can write to that
 *                directory, and keeps it so until the other end of the pipe is closed.
 *   install      Installs the "package" of a "server" of a pool file that need not be in effect.
 *                With "probed", records that it has started with a real key.
 *   package      Performs an "action" on a "server":
 *     update       Takes a "version" or "rollback", and "values" for ${user.NAME}. Returns "from"
 *                  and "to"; and unless it is "upToDate", an "id", "oldTools", "newTools" and how
 *                  many would be "withheld".
 *     switch       Switches to the install with that "id". With "approve", its tools are trusted.
 *     adopt        Hands the files in the cache from before the server was installed to a "user".
 *                  Returns the number of "files".
 *     uninstall    Deletes the packages and the lock of a server that has been removed.
 *
 * "install" and "package" take time. The client sends "begins" with its first request, and repeats
 * the request for as long as the reply has "pending", along with the "progress".
 *
 * The pool, for the portal. A pool cannot call the portal, since then its servers could too.
 *
 *   watch        A long poll, answered when the pool needs something. The reply may list the
 *                "server" and "user" of each OAuth token that has been "refused".
 *   credentials  With no "servers", returns the pool's "serial", or -1 if it needs everything.
 *                Otherwise it is one "part", counted from 0, of what has changed "since" that
 *                serial, up to "serial"; or of everything, if "since" is -1. "servers" has the
 *                credentials that exist. The part's "users" have no others; nor has anybody, once
 *                the part that "isLast" of everything has come. The reply says if it "isTaken".
 *                Serials count within one "generation" of the portal's settings. A request of an
 *                earlier generation is ignored, since it may predate a reload.
 *   overview     The "servers" that a "user" with "claims" may use, or that one "server", and their
 *                tools; optionally "withDescriptions".
 *   try          Has the "server" tried with the credentials of the "user", unless it has accepted
 *                or refused them. With "wait", replies once that is over.
 *   withheld     Like "tools", but starts no process.
 *
 * The front:
 *
 *   reload       Takes the "path" and "text" of relay.json, and "checked".
 *   tokens       The same for the token file. Returns "usersInSetting" and "asksForLogin".
 *   upgrade      Starts the installed program as its successor, and replies once that serves.
 *                Takes a "config" and "tokens", each with "path" and "text".
 *   drain        Starts or cancels a drain.
 *   identify     Returns the "user" and "claims" that a request would have, the "hubs", and the
 *                user's "tokens" in the token file and the settings. The portal may send it too.
 *   uses         For the portal: when each grant was last used, if that was "since" a time.
 *
 * The others:
 *
 *   reload       To the portal or telemetry: their settings as "plan"; see portal.h, telemetry.h.
 *                To 'mcp-relay run': rereads its files, or with "onlyCheck" just checks them.
 *   describe     To 'mcp-relay run': its "listen", "state", "config", "tokens" and "database".
 *   people       To the portal: an "action" such as "user add". The reply may have a "warning",
 *                and says if anything has "changed". "user find" gives the "owners" of an address,
 *                "user names" the provider's "people", and "user survey" how many go "unchecked".
 *   usage        To telemetry: see telemetry/usage-store.h.
 *   calls        To telemetry: searches the call record; see telemetry/call-search.h.
 *   approvals    To telemetry, like "decide": see approval.h.
 *   status       To telemetry: what it has exported and dropped.
 *   keys         From the front to mcp-relay-keys, on a socket of its own: takes "issuer",
 *                "jwksUrl", "caFile", and "cached" to get the keys last fetched. Returns "keys" or
 *                a "problem", and "notCached" if they could not be stored.
 */
#pragma once

/* The default "timeout" of a restart. */
#define RESTART_SECONDS 60

#define RUNTIME_DIR "/run/mcp-relay/private"
#define LINK_DIR "pools"
#define SOCKET_SUFFIX ".sock"
#define FRONT_NAME ".front"
#define DRAIN_MARK ".draining"
#define RUN_NAME ".run"
#define HUB_NAME ".hub"
#define PORTAL_NAME ".portal"
#define TELEMETRY_NAME ".telemetry"
