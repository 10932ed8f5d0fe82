#include "pool/stores/status-store.h"

#include <errno.h>
#include <fcntl.h>

#include "base/json.h"
#include "base/log.h"
#include "base/path.h"
#include "protocol/json/json-scanner.h"
#include "protocol/json/json-text.h"

#define FOLDER "status"
#define FORMAT "1"
#define FILE_SIZE_MAX (32 * MIB)

static void write_path(Buffer *out, const char *state_folder, const char *server) {
    Digest digest = digest_of(slice_of(server));

    buffer_printf(out, "%s/" FOLDER "/%.24s.json", state_folder,
                  digest_format(&digest, &(DigestText){0}).data);
}

StoredStatus status_store_read(const char *state_folder, const char *server, Buffer *text) {
    AUTO_BUFFER Buffer path = {0};

    write_path(&path, state_folder, server);

    AUTO_CLOSE int fd = open(buffer_string(&path), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return (StoredStatus){0};

    Slice all = buffer_read_fd(text, fd, FILE_SIZE_MAX) == 0 &&
                        json_is_valid(slice_trim(buffer_slice(text)))
                    ? slice_trim(buffer_slice(text))
                    : SLICE_NONE;
    if (!slice_is(json_find(all, "format"), FORMAT)) {
        log_warning("%s is damaged, or from a later release", path.data);
        return (StoredStatus){0};
    }

    StoredStatus status = {json_find(all, "failure"), json_find(all, "withheld")};
    AUTO_FREE char *last_worked = json_string_dup(json_find(all, "lastWorked"));
    digest_parse(slice_of(last_worked), &status.last_worked);
    return status;
}

int status_store_write(const char *state_folder, const char *server, const StoredStatus *status) {
    AUTO_FREE char *folder = path_join(state_folder, FOLDER);
    AUTO_BUFFER Buffer path = {0}, text = {0};

    write_path(&path, state_folder, server);
    buffer_printf(&text, "{\"format\":" FORMAT ",\"server\":");
    json_write_string(&text, server);
    json_write_member(&text, "failure", status->failure);
    json_write_member(&text, "withheld", status->withheld);
    if (!digest_is_zero(&status->last_worked))
        buffer_printf(&text, ",\"lastWorked\":\"%.*s\"",
                      SLICE_ARGS(digest_format(&status->last_worked, &(DigestText){0})));
    buffer_printf(&text, "}\n");
    if (!folder || path.failed || text.failed)
        return -ENOMEM;
    if (!status->failure.data && !status->withheld.data)
        return unlink(path.data) < 0 && errno != ENOENT ? -errno : 0;
    return path_make_folders(folder) ?: path_replace_file(path.data, buffer_slice(&text));
}
