#include "lib/config/package-variables.h"

#include <errno.h>
#include <fnmatch.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/contract/keeper.h"
#include "lib/http/url.h"

char *const package_settings_files[] = {"/etc/uv", "/usr/etc/npmrc", "/usr/local/etc/npmrc", NULL};

static bool is_named(const char *variable, const char *pattern) {
    AUTO_FREE char *name = strndup(variable, strcspn(variable, "="));

    return name && fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

bool package_variable_is_public(const char *variable) {
    static const char *const names[] = {
        "@(PATH|USER|LOGNAME|LANG|LANGUAGE|LC_*|TZ|@(HTTP|HTTPS|ALL|NO)_PROXY)",
        "@(SSL_CERT_@(FILE|DIR)|NODE_EXTRA_CA_CERTS|@(CURL|REQUESTS)_CA_BUNDLE|GIT_SSL_CAINFO)",
        "npm_config_@(?(@*:)registry|ca?(file)|strict[-_]ssl|?(https[-_]|no)proxy|nodedir|python)",
        "npm_config_@(disturl|ignore[-_]scripts|legacy[-_]peer[-_]deps|offline|fetch[-_]*)",
        "UV_@(?(DEFAULT_)INDEX|?(EXTRA_)INDEX_URL|INDEX_STRATEGY|FIND_LINKS|NO_@(INDEX|BUILD))",
        "UV_@(OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|HTTP_@(TIMEOUT|RETRIES)|PRERELEASE)",
        "UV_@(PYTHON?(_DOWNLOADS|_PREFERENCE|_INSTALL_MIRROR)|EXCLUDE_NEWER)",
        "*_SKIP_*DOWNLOAD",
    };

    for (size_t i = 0; i < ELEMENTSOF(names); i++)
        if (is_named(variable, names[i]))
            return true;
    return false;
}

bool package_variable_is_for_installer(const char *variable) {
    return package_variable_is_public(variable) ||
           is_named(variable, "@(npm_config_*|UV_*|NPM_TOKEN|NODE_AUTH_TOKEN|GIT_CONFIG_*)");
}

bool package_variable_skips_download(const char *variable) {
    return fnmatch("+([A-Z_])_SKIP_*([A-Z_])DOWNLOAD=@(1|true)", variable, FNM_EXTMATCH) == 0;
}

bool package_variable_is_credential(const char *variable) {
    AUTO_BUFFER Buffer bare = {0};

    url_write_without_userinfo(&bare, slice_of(variable));
    return is_named(variable, "@(npm_config_*|UV_*)") &&
           (is_named(variable, "*@(_auth*|token|password|username)") ||
            bare.size != strlen(variable));
}

int package_variables_put(char ***env, Ecosystem ecosystem) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "PATH=" SANDBOX_PACKAGE "/%s:%s",
                  ecosystem == ECOSYSTEM_NPM ? "node_modules/.bin" : "bin",
                  strv_env_get(*env, SLICE("PATH")) ?: PATH_DEFAULT);
    if (path.failed || strv_env_put(env, path.data) < 0)
        return -ENOMEM;
    /* The install has compiled everything, and new bytecode would count as the user's files. */
    if (ecosystem == ECOSYSTEM_PYPI)
        return strv_env_put(env, "PYTHONDONTWRITEBYTECODE=1");
    /* Puppeteer's install script would put the browser in a home directory that no server has. */
    return strv_env_get(*env, SLICE("PUPPETEER_CACHE_DIR"))
               ? 0
               : strv_env_put(env, "PUPPETEER_CACHE_DIR=" SANDBOX_PACKAGE "/puppeteer");
}
