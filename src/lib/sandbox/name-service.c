#include "lib/sandbox/name-service.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include "lib/base/path.h"
#include "lib/contract/egress.h"

char *const name_service_files[] = {"hosts", "nsswitch.conf", "resolv.conf", NULL};

static int write_file(const char *dir, const char *name, const Buffer *text) {
    AUTO_FREE char *path = text->failed ? NULL : path_join(dir, name);

    if (!path)
        return -ENOMEM;

    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 || write(fd, text->data, text->size) < 0 ? -errno : 0;
}

int name_service_write_files(const char *scratch) {
    AUTO_FREE char *dir = path_join(scratch, SCRATCH_ETC);
    AUTO_BUFFER Buffer hosts = {0}, sources = {0}, resolver = {0};
    struct utsname host;
    IpText text;

    if (!dir)
        return -ENOMEM;
    uname(&host);
    buffer_printf(&hosts, "127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", host.nodename);
    buffer_printf(&sources, "hosts: files dns\n");
    /* One long attempt: no query gets lost, and the host's resolver has its own timeouts. */
    buffer_printf(&resolver, "nameserver %s\nsearch .\noptions timeout:30 attempts:1\n",
                  ip_address_format(&(IpAddress)SANDBOX_NAME_SERVER, &text));
    return path_make_dirs(dir) ?: write_file(dir, "hosts", &hosts)
        ?: write_file(dir, "nsswitch.conf", &sources) ?: write_file(dir, "resolv.conf", &resolver);
}
