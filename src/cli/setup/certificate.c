#include "cli/setup/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "cli/setup/question.h"
#include "lib/base/buffer.h"
#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/config/document.h"

/* The text before and after the host's name. */
typedef struct UsualPlace {
    const char *path[2], *key_path[2];
} UsualPlace;

static const UsualPlace usual_places[] = {
    {{"/etc/letsencrypt/live/", "/fullchain.pem"}, {"/etc/letsencrypt/live/", "/privkey.pem"}},
    {{"/etc/ssl/certs/", ".pem"}, {"/etc/ssl/private/", ".key"}},
};

static char *path_around(const char *const parts[2], const char *host) {
    AUTO_BUFFER Buffer path = {0};

    buffer_printf(&path, "%s%s%s", parts[0], host, parts[1]);
    return buffer_take(&path);
}

static bool find_in_usual_place(const char *host, Certificate *c) {
    for (size_t i = 0; i < ELEMENTSOF(usual_places); i++) {
        *c = (Certificate){path_around(usual_places[i].path, host),
                           path_around(usual_places[i].key_path, host)};
        if (c->path && c->key_path && access(c->path, F_OK) == 0)
            return true;
        certificate_clear(c);
    }
    return false;
}

static char *take_or_ask(const char *given, const char *question) {
    AUTO_FREE char *answer = given ? strdup(given) : question_ask(question, NULL),
                   *cwd = getcwd(NULL, 0);

    return answer && cwd ? path_join(cwd, answer) : NULL;
}

const char *certificate_fault(Slice pem, const char *host) {
    BIO *text = BIO_new_mem_buf(pem.data ?: "", (int)pem.size);
    X509 *first = text ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
    const char *fault =
        !first ? "is not in PEM format"
        : X509_check_host(first, host, 0, 0, NULL) != 1 && X509_check_ip_asc(first, host, 0) != 1
            ? "is for another name, or does not begin with the host's own"
        : X509_cmp_current_time(X509_get0_notAfter(first)) <= 0 ? "has expired"
                                                                : NULL;

    X509_free(first);
    BIO_free(text);
    return fault;
}

/* nginx checks the key, but would serve any certificate. */
static bool is_valid_for(const char *path, const char *host) {
    AUTO_BUFFER Buffer pem = {0};
    int r = document_read_file(path, DOCUMENT_MAX, &pem);

    if (r < 0)
        return log_errno(r, "cannot read the certificate %s", path) == 0;

    const char *fault = certificate_fault(buffer_slice(&pem), host);
    if (fault)
        log_error("%s cannot be the certificate of %s: it %s", path, host, fault);
    return !fault;
}

bool certificate_find(const char *host, const char *path, const char *key_path, Certificate *c) {
    if (path || !find_in_usual_place(host, c)) {
        c->path = take_or_ask(path, "The file of the certificate, with its chain");
        c->key_path = c->path ? take_or_ask(key_path, "The file of its key") : NULL;
    }
    if (c->key_path)
        return is_valid_for(c->path, host);
    log_error("there is no certificate for %s in /etc/letsencrypt/live or /etc/ssl/certs; name one "
              "with --certificate and --key",
              host);
    return false;
}

void certificate_clear(Certificate *c) {
    free(TAKE_PTR(c->path));
    free(TAKE_PTR(c->key_path));
}
