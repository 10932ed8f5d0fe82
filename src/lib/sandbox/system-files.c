#include "lib/sandbox/system-files.h"

#include "lib/base/path.h"

char *const system_dirs[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", NULL};

char *const system_settings[] = {
    "/etc/alternatives",
    "/etc/chromium",
    "/etc/chromium.d",
    "/etc/fonts",
    "/etc/gitconfig",
    "/etc/hosts",
    "/etc/java-*",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/php",
    "/etc/resolv.conf",
    "/etc/services",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/uv",
    "/sys/devices/system/cpu",
    NULL,
};

bool sandbox_shows(const char *path, char *const *opened) {
    for (; opened && *opened; opened++)
        if (path_is_within(path, *opened) &&
            (strcmp(*opened, "/") != 0 || !path_is_within(path, "/tmp")))
            return true;
    return false;
}
