#include "pool/store/status-store.h"

#include <errno.h>
#include <fcntl.h>

#include "lib/base/log.h"
#include "lib/base/path.h"
#include "lib/json/json-scanner.h"
#include "lib/json/json-text.h"
#include "lib/json/json-tree.h"
#include "lib/json/json-writer.h"

#define DIR "status"
#define FORMAT "1"
#define FILE_SIZE_MAX (32 * MIB)

static void write_path(Buffer *out, const char *state_dir, const char *server) {
    Digest digest = digest_of(slice_of(server));

    buffer_printf(out, "%s/" DIR "/%.24s.json", state_dir,
                  digest_format(&digest, &(DigestText){0}).data);
}

StoredStatus status_store_read(const char *state_dir, const char *server, Buffer *text) {
    AUTO_BUFFER Buffer path = {0};

    write_path(&path, state_dir, server);

    AUTO_CLOSE int fd = open(buffer_string(&path), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return (StoredStatus){0};

    Slice all = buffer_read_fd(text, fd, FILE_SIZE_MAX) == 0 &&
                        jtext_is_valid(slice_trim(buffer_slice(text)))
                    ? slice_trim(buffer_slice(text))
                    : SLICE_NONE;
    if (!slice_is(jtext_find(all, "format"), FORMAT)) {
        log_warning("%s is damaged, or from a later release", path.data);
        return (StoredStatus){0};
    }

    StoredStatus status = {jtext_find(all, "failure"), jtext_find(all, "withheld")};
    AUTO_FREE char *last_worked = jtext_string_dup(jtext_find(all, "lastWorked"));
    digest_parse(slice_of(last_worked), &status.last_worked);
    return status;
}

int status_store_write(const char *state_dir, const char *server, const StoredStatus *status) {
    AUTO_FREE char *dir = path_join(state_dir, DIR);
    AUTO_BUFFER Buffer path = {0}, text = {0};
    DigestText digest;

    write_path(&path, state_dir, server);
    jwrite_line(&text,
                J_OBJECT(NULL, J_RAW("format", SLICE(FORMAT)), J_STRING("server", server),
                         J_RAW("failure", status->failure), J_RAW("withheld", status->withheld),
                         J_IF(!digest_is_zero(&status->last_worked),
                              J_TEXT("lastWorked", digest_format(&status->last_worked, &digest)))));
    if (!dir || path.failed || text.failed)
        return -ENOMEM;
    if (!status->failure.data && !status->withheld.data)
        return unlink(path.data) < 0 && errno != ENOENT ? -errno : 0;
    return path_make_dirs(dir) ?: path_replace_file(path.data, buffer_slice(&text));
}
