/* mcp-relay-backup: does the work of `backup` and `restore`. See lib/contract/backup.h. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sysexits.h>

#include "backup/format.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/contract/backup.h"

static bool names_dir(const char *config) {
    size_t size = strlen(config);

    return access(config, F_OK) == 0 ? path_is_dir(config)
                                     : size < 5 || strcmp(config + size - 5, ".json") != 0;
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 5) {
        fputs(BACKUP_PROGRAM " is started by mcp-relay, not by hand\n", stderr);
        return EX_USAGE;
    }

    BackupHost host = {.state = argc > 3 ? argv[3] : NULL, .config = argc > 4 ? argv[4] : NULL};
    host.has_config_dir = !host.state || (host.config && names_dir(host.config));
    host.runtime = getenv(BACKUP_RUNTIME);
    host.database = getenv(BACKUP_DATABASE);
    log_open("mcp-relay", false);
    umask(0077);
    signal(SIGXFSZ, SIG_IGN);
    /* Keep going if the parent dies: a half-finished restore is worse than an unattended one. */
    if (strcmp(argv[1], BACKUP_SAVE) != 0)
        prctl(PR_SET_PDEATHSIG, 0);
    return (strcmp(argv[1], BACKUP_SAVE) == 0 ? backup_save(&host, argv[2])
            : strcmp(argv[1], BACKUP_REVOKE) == 0
                ? backup_revoke_tokens(&host)
                : backup_restore(&host, argv[2], strcmp(argv[1], BACKUP_RESTORE) == 0))
               ? EXIT_SUCCESS
               : EXIT_FAILURE;
}
