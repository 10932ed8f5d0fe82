#include "injector/trust.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/sandbox/helper.h"

#define FILE_SIZE_MAX (16 * MIB)

#define PEM_BEGIN "-----BEGIN " PEM_STRING_X509 "-----"
#define PEM_END "-----END " PEM_STRING_X509 "-----"

/* Copies only the certificates: the file may hold a private key that the sandbox must not see. */
static int add_file(Buffer *out, const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    AUTO_BUFFER Buffer text = {0};
    int r = fd < 0 ? -errno : buffer_read_fd(&text, fd, FILE_SIZE_MAX);

    for (const char *start = buffer_string(&text), *end;
         r == 0 && (start = strstr(start, PEM_BEGIN)) && (end = strstr(start, PEM_END));
         start = end)
        buffer_printf(out, "%.*s" PEM_END "\n", (int)(end - start), start);
    return r;
}

/* The files are named by their hashes, as by openssl-rehash(1). */
static void add_dir(Buffer *out, Slice dir) {
    AUTO_BUFFER Buffer pattern = {0};
    glob_t found = {0};

    buffer_printf(&pattern, "%.*s/????????.[0-9]", SLICE_ARGS(dir));
    glob(buffer_string(&pattern), GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_file(out, found.gl_pathv[i]);
    globfree(&found);
}

void trust_read(TrustStore *t, const KeeperOrders *orders) {
    AUTO_STRV char **paths = NULL;

    add_file(&t->system, SYSTEM_BUNDLE);
    strv_push(&paths, SLICE(SYSTEM_BUNDLE));
    for (char *const *name = trust_variables; *name; name++) {
        const char *given = strv_env_get(orders->env, slice_of(*name));
        AUTO_FREE char *path = given && *given ? path_join(orders->cwd, given) : NULL;
        int r = path && !strv_contains(paths, path)
                    ? strv_push(&paths, slice_of(path)) ?: add_file(&t->extra, path)
                    : 0;

        if (r < 0)
            helper_log("%s: %s: %s", *name, path, strerror(-r));
    }
    for (Slice rest = slice_of(strv_env_get(orders->env, SLICE("SSL_CERT_DIR"))), dir;
         rest.size > 0;) {
        slice_split(&rest, ':', &dir);
        if (!slice_is(dir, "/etc/ssl/certs"))
            add_dir(&t->extra, dir);
    }
}

static int write_file(const char *dir, const char *name, X509 *authority, const Buffer *extra,
                      const Buffer *system) {
    AUTO_FREE char *path = path_join(dir, name);
    FILE *file = path ? fopen(path, "we") : NULL;

    if (!file)
        return -errno;

    bool ok = PEM_write_X509(file, authority) && fputs(buffer_string(extra), file) >= 0 &&
              fputs(buffer_string(system), file) >= 0;
    return fclose(file) == 0 && ok ? 0 : -errno ?: -EIO;
}

int trust_write_files(const TrustStore *t, X509 *authority, const char *scratch) {
    AUTO_FREE char *dir = path_join(scratch, SCRATCH_TRUST);

    if (!dir || t->system.failed || t->extra.failed)
        return -ENOMEM;
    return write_file(dir, TRUST_EXTRA, authority, &t->extra, &(Buffer){0})
               ?: write_file(dir, TRUST_BUNDLE, authority, &t->extra, &t->system);
}

/* Skips a certificate that cannot be decoded. */
static int decode(Buffer *pem, Buffer *list) {
    BIO *input = BIO_new_mem_buf(buffer_string(pem), (int)pem->size);

    while (input && !BIO_eof(input)) {
        unsigned char *bytes = NULL;
        long size = 0;
        Buffer der = {0};

        if (!PEM_bytes_read_bio(&bytes, &size, NULL, PEM_STRING_X509, input, NULL, NULL))
            continue;
        buffer_append(&der, (Slice){(char *)bytes, (size_t)size});
        buffer_append(list, (Slice){(char *)&der, sizeof der});
        OPENSSL_free(bytes);
    }
    list->failed |= !input;
    BIO_free(input);
    buffer_clear(pem);
    return list->failed ? -ENOMEM : 0;
}

/* Parses each certificate that contains the issuer's name, and adds it to `store` and `pending`. */
static void add_issuers(TrustStore *t, const X509 *certificate, X509_STORE *store,
                        STACK_OF(X509) * pending) {
    const unsigned char *name;
    size_t size;

    if (!X509_NAME_get0_der(X509_get_issuer_name(certificate), &name, &size))
        return;
    for (size_t i = 0; i < t->unparsed.size / sizeof(Buffer); i++) {
        Buffer *der = (Buffer *)t->unparsed.data + i;
        const unsigned char *bytes = (unsigned char *)der->data;

        if (!bytes || !memmem(bytes, der->size, name, size))
            continue;

        X509 *found = d2i_X509(NULL, &bytes, (long)der->size);
        if (found && (!X509_STORE_add_cert(store, found) || !sk_X509_push(pending, found)))
            X509_free(found);
        buffer_clear(der);
    }
}

static int verify(X509_STORE_CTX *context, void *trust) {
    STACK_OF(X509) *pending = X509_chain_up_ref(X509_STORE_CTX_get0_untrusted(context));

    for (X509 *certificate; (certificate = sk_X509_pop(pending)); X509_free(certificate))
        add_issuers(trust, certificate, X509_STORE_CTX_get0_store(context), pending);
    sk_X509_free(pending);
    ERR_clear_error();
    return X509_verify_cert(context);
}

int trust_install(TrustStore *t, SSL_CTX *context) {
    SSL_CTX_set_cert_verify_callback(context, verify, t);
    return decode(&t->system, &t->unparsed) ?: decode(&t->extra, &t->unparsed);
}
