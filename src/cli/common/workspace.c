#include "cli/common/workspace.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "lib/base/listener.h"
#include "lib/base/log.h"
#include "lib/base/path.h"

/* A Unix socket's whole path is limited to about 100 bytes. */
#define BASE_SIZE_MAX 40

/* Under root, nginx's workers run as another user, and must be able to reach the front's socket. */
static bool is_open_to_all(const char *dir) {
    AUTO_FREE char *path = strdup(dir);
    struct stat st;

    for (char *slash; path && (slash = strrchr(path, '/')); *slash = '\0')
        if (stat(path, &st) < 0 || !(st.st_mode & S_IXOTH))
            return false;
    return path;
}

const char *workspace_base(void) {
    const char *given = getenv("TMPDIR");

    return given && given[0] == '/' && strlen(given) <= BASE_SIZE_MAX &&
                   !strpbrk(given, " \t\r\n\"'\\$#;{}:?*[") && access(given, W_OK) == 0 &&
                   (geteuid() != 0 || is_open_to_all(given))
               ? given
               : "/tmp";
}

static _Noreturn void be_janitor(const char *path, int lifeline) {
    char byte;

    setsid();
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    TEMP_FAILURE_RETRY(read(lifeline, &byte, 1));
    path_remove_tree(path);
    _exit(EXIT_SUCCESS);
}

int workspace_open(Workspace *w) {
    AUTO_FREE char *path = path_join(workspace_base(), WORKSPACE_PREFIX "XXXXXX");
    int ends[2] = {-1, -1};

    if (!path || !mkdtemp(path))
        return log_errno(-errno, "cannot make a folder in %s", workspace_base());

    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 || chmod(path, 0711) < 0 ? -1 : fork();
    int r = pid < 0 ? log_errno(-errno, "cannot set up %s", path) : 0;
    if (pid <= 0)
        fd_close(&ends[1]);
    if (pid == 0)
        be_janitor(path, ends[0]);
    fd_close(&ends[0]);

    if (r < 0)
        path_remove_tree(path);
    else
        *w = (Workspace){TAKE_PTR(path), pid, ends[1]};
    return r;
}

void workspace_close(Workspace *w) {
    if (!w->path)
        return;
    /* Close the lifeline last, or the janitor would remove the tree at the same time as we do. */
    path_remove_tree(w->path);
    if (w->janitor > 0 && kill(w->janitor, SIGKILL) == 0)
        waitpid(w->janitor, NULL, 0);
    fd_close(&w->lifeline);
    free(TAKE_PTR(w->path));
}

/* A daemon may be starting, and reading the file, while a reload writes it. */
int workspace_write(const Workspace *w, const char *name, const Buffer *content) {
    AUTO_FREE char *path = content->failed ? NULL : path_join(w->path, name);
    int r = path ? path_replace_file(path, buffer_slice(content)) : -ENOMEM;

    return r < 0 ? log_errno(r, "cannot write %s/%s", w->path, name) : 0;
}

int workspace_make_dir(const Workspace *w, const char *name) {
    AUTO_FREE char *path = path_join(w->path, name);

    return path && mkdir(path, 0700) == 0 ? 0
                                          : log_errno(-errno, "cannot make %s/%s", w->path, name);
}

int workspace_bind(const Workspace *w, const char *name, int type) {
    AUTO_FREE char *path = path_join(w->path, name);
    mode_t mask = umask(0177);
    int fd = path ? socket_bind_unix(path, type) : -ENOMEM;

    umask(mask);
    return fd < 0 ? log_errno(fd, "cannot make the socket %s/%s", w->path, name) : fd;
}

void workspace_remove(const Workspace *w, const char *name) {
    AUTO_FREE char *path = path_join(w->path, name);

    if (path)
        unlink(path);
}
