/* mcp-relay-pool: holds the server processes and the sessions of one pool file. */
#include <getopt.h>
#include <stdio.h>
#include <sysexits.h>

#include "lib/base/strv.h"
#include "lib/config/pool-source.h"
#include "pool/daemon/delegation.h"
#include "pool/daemon/pool-daemon.h"

static const char usage[] =
    "Usage: mcp-relay-pool [OPTIONS] [-- COMMAND ARGS...]\n"
    "\n"
    "Serves the servers of a pool file to mcp-relay-fcgi, on a socket passed by systemd.\n"
    "\n"
    "  --config FILE  the pool file; with neither this nor COMMAND, the pool waits\n"
    "                 for 'mcp-relay reload' to hand it one\n"
    "  --name NAME    the pool's name in the log, and the name of COMMAND's server\n"
    "  --state DIR    where sessions are stored; without it, they end with the pool\n"
    "  --data DIR     where servers' homes and data are\n"
    "  --cache DIR    where sandboxed servers' packages and caches are\n"
    "  --locks DIR, --installs DIR  for a pool that only probes: the --data and --cache\n"
    "                 of the pool whose packages it uses\n"
    "  --scratch DIR  where their temporary files are\n"
    "  --delegated    its cgroup is its own to divide, so the kernel can enforce memoryMax\n"
    "  --hide GLOB    more of the relay's own, which no sandbox may see\n"
    "  --pins FILE    where the approved tools of servers with \"pin\" are stored\n"
    "  --telemetry DIR  where the socket of mcp-relay-telemetry is\n"
    "  --others       there are other pools, so a hub needs the lists even of a lone server\n"
    "  --login        callers log in, so an entry has a sandbox unless it says otherwise\n"
    "  --checked      the caller has shown the file's warnings, and handles its \"relay\" key\n"
    "  --help         show this text\n"
    "  --version      show the version\n";

static int serve(const char *path, const PoolPaths *paths, const PoolOptions *options) {
    CLEANUP(pool_config_clear) PoolConfig config = {0};
    Report report = {.hide_warnings = options->may_hold_front, .is_for_start = true};
    Document document = {.path = "the command line", .report = &report};

    if (!path || pool_source_load(&document, path, &report))
        pool_config_read(&document, options, &config);
    document_clear(&document);
    return report.n_errors > 0 ? EX_CONFIG : pool_run(options, paths, &config);
}

int main(int argc, char **argv) {
    static const struct option known[] = {
        {"config", required_argument, NULL, 'c'},    {"name", required_argument, NULL, 'n'},
        {"checked", no_argument, NULL, 'k'},         {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},         {"state", required_argument, NULL, 's'},
        {"pins", required_argument, NULL, 'p'},      {"others", no_argument, NULL, 'o'},
        {"telemetry", required_argument, NULL, 'T'}, {"data", required_argument, NULL, 'd'},
        {"cache", required_argument, NULL, 'C'},     {"locks", required_argument, NULL, 'K'},
        {"installs", required_argument, NULL, 'I'},  {"scratch", required_argument, NULL, 't'},
        {"hide", required_argument, NULL, 'x'},      {"delegated", no_argument, NULL, 'D'},
        {"login", no_argument, NULL, 'l'},           {0},
    };
    PoolOptions options = {.missing = MISSING_IS_WARNING, .name = "default"};
    const char *path = NULL;
    PoolPaths paths = {.allows_sandboxes = getenv("MCP_RELAY_LOOSENED")};
    AUTO_STRV char **hidden = NULL;
    bool is_delegated = false;
    char prefix[80];

    for (int option; (option = getopt_long(argc, argv, "+h", known, NULL)) >= 0;)
        switch (option) {
        case 'c':
            path = optarg;
            break;
        case 'n':
            options.name = optarg;
            break;
        case 's':
            paths.state = optarg;
            break;
        case 'p':
            paths.pins = optarg;
            break;
        case 'T':
            paths.telemetry = optarg;
            break;
        case 'd':
            paths.dirs.data = optarg;
            break;
        case 'C':
            paths.dirs.cache = optarg;
            break;
        case 'K':
            paths.dirs.locks = optarg;
            break;
        case 'I':
            paths.dirs.installs = optarg;
            break;
        case 't':
            paths.dirs.scratch = optarg;
            break;
        case 'x':
            if (strv_push(&hidden, slice_of(optarg)) < 0)
                return EX_OSERR;
            break;
        case 'D':
            is_delegated = true;
            break;
        case 'o':
            paths.has_neighbours = true;
            break;
        case 'l':
            options.has_auth = true;
            break;
        case 'k':
            options.may_hold_front = true;
            break;
        case 'h':
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        case 'V':
            puts("mcp-relay-pool " PACKAGE_VERSION);
            return EXIT_SUCCESS;
        default:
            return EX_USAGE;
        }

    paths.dirs.hidden = hidden;
    paths.is_for_probes = paths.dirs.locks;
    paths.dirs.locks = paths.dirs.locks ?: paths.dirs.data;
    paths.dirs.installs = paths.dirs.installs ?: paths.dirs.cache;
    options.command = optind < argc ? argv + optind : NULL;
    snprintf(prefix, sizeof prefix, "pool %s", options.name);
    log_open(prefix, true);

    AUTO_FREE char *cgroup = is_delegated ? delegation_take() : NULL;
    paths.dirs.cgroup = cgroup;
    return path || options.command ? serve(path, &paths, &options)
                                   : pool_run(&options, &paths, NULL);
}
