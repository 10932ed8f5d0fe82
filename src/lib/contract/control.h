/*
 * The control protocol, by which mcp-relay, the portal and the status program talk to the daemons.
 * A client connects, writes one JSON object on a line, and gets one back.
 *
 * A request has "command". A reply has "contract" (see version.h), "error" if the command failed,
 * and perhaps "log", the lines that were logged meanwhile. "again" asks the client to retry soon.
 *
 * The sockets lie in a runtime directory: RUNTIME_DIR for the installed service, and a temporary
 * one for a run. The directory that a socket is in decides which commands it takes.
 *
 *   pools/NAME.sock       a pool's link (see link.h), for the front
 *   pools/.hub.sock       the hub's link, for the front
 *   pools/.draining       an empty file, there while the node drains, so that a new front knows
 *   observe/NAME.sock     a pool's commands that only read, for the status program
 *   portal/NAME.sock      a pool's commands for the portal, none of which starts a process
 *   portal/.hub.sock      the hub's
 *   control/NAME.sock     all of a pool's commands, for the administrator
 *   control/.front.sock   the front's
 *   control/.hub.sock     the hub's
 *   control/.portal.sock  the portal's
 *   control/.run.sock     those of 'mcp-relay run'
 *   .telemetry.sock       those of mcp-relay-telemetry, in observe/, portal/ and control/
 *
 * The pool and the hub:
 *
 *   status       What 'mcp-relay status --json' shows of it.
 *   sessions     Lists "sessions"; with "session", those whose id begins like that. A pool's first
 *                page has "processes" too. While a reply has "next", the client asks again with
 *                that as "after".
 *   kill         Ends the "session", or all of the "user", in pages likewise. The reply counts the
 *                "sessions" and "calls".
 *
 * The pool, for mcp-relay. A "pool file" is the bytes that pool_source_put() adds.
 *
 *   reload       Puts a pool file into effect. Takes "checked", "hasNeighbours" and "hasLogin",
 *                and perhaps the descriptor of the file of approved tools.
 *   restart      Replaces the processes of a "server", or else the pool itself.
 *   records      Flushes its call records. Takes perhaps the descriptor of TELEMETRY_DIR.
 *   access       For a "user" with "claims", explains the "tools" of a "server", or all "servers".
 *   hosts        The "hosts" that the sandboxes of a "server" have tried.
 *   probe        Starts a "server" of a pool file that need not be in effect, and lists its tools.
 *                A failure may say that the server "wantsOauth".
 *   tools        Starts a "server". Gives its "tools" as JSON text or a "failure", and the
 *                "withheld" ones.
 *   approve      Trusts one withheld "tool" of a "server", perhaps only with that "hash", or all.
 *                Gives those that are "approved". The portal may give it too.
 *   snapshot     Takes a "server", a "person" and a pipe. Replies once nothing can write to that
 *                directory, which stays so until the other end of the pipe is closed.
 *   install      Installs the "package" of a "server" of a pool file that need not be in effect.
 *                With "probed", notes that it has started with a real key.
 *   package      Does an "action" for a "server":
 *     update       Takes a "version" or "rollback", and "values" for ${user.NAME}. Gives "from" and
 *                  "to"; and unless it is "upToDate", an "id", "oldTools", "newTools" and how many
 *                  would be "withheld".
 *     switch       Goes to that "id". With "approve", its tools are trusted.
 *     adopt        Gives the cache from before the server was installed to a "user". Gives "files".
 *     uninstall    Deletes the packages and the lock of a server that has been removed.
 *
 * The last two take time. The client sends "begins" with its first request, and repeats the request
 * for as long as the reply is "pending", with the "progress".
 *
 * The pool, for the portal. A pool cannot call the portal, since then its servers could too.
 *
 *   watch        Is answered when the pool needs something. The reply may list the "server" and
 *                "user" of each OAuth token that has been "refused".
 *   credentials  "servers" has what has changed "since" one serial, up to "serial"; everything if
 *                "since" is -1. The reply has the pool's "serial", or -1 if it needs everything.
 *                Serials count within one "generation" of the portal's settings. A request of an
 *                earlier generation is ignored, since it may predate a reload.
 *   overview     The "servers" that a "user" with "claims" may use.
 *   tried        Replies once the "server" has been tried with the credentials of the "user".
 *   withheld     As "tools", but it starts nothing.
 *
 * The front:
 *
 *   reload       Takes the "path" and "text" of relay.json, and "checked".
 *   tokens       The same for the token file. Gives "usersInSetting" and "asksForLogin".
 *   drain        Begins or cancels a drain.
 *   identify     Gives the "user" and "claims" that a request would have, and the "hubs".
 *
 * The others:
 *
 *   reload       To the portal or telemetry: their settings as "plan"; see portal.h, telemetry.h.
 *                To a run: reads its files again, or with "onlyCheck" just checks them.
 *   describe     To a run: its "listen", "state", "config", "tokens" and "database".
 *   people       To the portal: an "action" such as "user add". The reply may have a "warning".
 *   usage        To telemetry: takes "since", "by" and perhaps a "user". Gives rows of "usage".
 *   status       To telemetry: what it has exported and dropped.
 *   keys         From the front to mcp-relay-keys, on a socket of its own: takes "issuer",
 *                "jwksUrl", "caFile", and "cached" for the last that were fetched. Gives "keys" or
 *                a "problem", and "notCached" if they could not be stored.
 */
#pragma once

#define RUNTIME_DIR "/run/mcp-relay/private"
#define LINK_DIR "pools"
#define SOCKET_SUFFIX ".sock"
#define FRONT_NAME ".front"
#define DRAIN_MARK ".draining"
#define RUN_NAME ".run"
#define HUB_NAME ".hub"
#define PORTAL_NAME ".portal"
#define TELEMETRY_NAME ".telemetry"
