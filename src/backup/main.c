/* mcp-relay-backup: the work of `backup` and `restore`, so that no other command loads libarchive.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "backup/format.h"
#include "base/log.h"
#include "base/path.h"

static const char usage[] =
    "Usage: mcp-relay-backup save|check|restore|revoke FILE [STATE [CONFIG]]\n"
    "\n"
    "It is started by 'mcp-relay backup' and 'mcp-relay restore', which give it\n"
    "MCP_RELAY_RUNTIME if the relay runs, and MCP_RELAY_DATABASE if it has PostgreSQL.\n";

static bool names_folder(const char *config) {
    size_t size = strlen(config);

    return access(config, F_OK) == 0 ? path_is_folder(config)
                                     : size < 5 || strcmp(config + size - 5, ".json") != 0;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 5) {
        fputs(usage, stderr);
        return EX_USAGE;
    }

    Host host = {.state = argc > 3 ? argv[3] : NULL, .config = argc > 4 ? argv[4] : NULL};
    host.has_config_folder = !host.state || (host.config && names_folder(host.config));
    host.runtime = getenv("MCP_RELAY_RUNTIME");
    host.database = getenv("MCP_RELAY_DATABASE");
    log_open("mcp-relay", false);
    umask(0077);
    signal(SIGXFSZ, SIG_IGN);
    /* Half a restore is worse than a whole one that nobody waits for. */
    if (strcmp(argv[1], "save") != 0)
        prctl(PR_SET_PDEATHSIG, 0);
    return (strcmp(argv[1], "save") == 0 ? backup_save(&host, argv[2])
            : strcmp(argv[1], "revoke") == 0
                ? backup_revoke_tokens(&host)
                : backup_restore(&host, argv[2], strcmp(argv[1], "restore") == 0))
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
