#include "cli/setup/front-file.h"

#include <errno.h>
#include <sys/stat.h>

#include "cli/commands/pool-file.h"
#include "lib/base/path.h"
#include "lib/config/pool-edit.h"
#include "lib/json/json-text.h"

#define NEW_FILE "{\n  \"audit\": true\n}\n"

static bool parse(FrontFile *f, Slice bytes) {
    AUTO_BUFFER Buffer text = {0};

    document_clear(&f->document);
    if (!document_parse(&f->document, f->path, bytes, &f->report) ||
        document_decode(bytes, &text) < 0)
        return false;
    buffer_reset(&f->text);
    buffer_append(&f->text, buffer_slice(&text));
    return !f->text.failed;
}

bool front_file_open(const char *config_dir, FrontFile *f) {
    int r = (f->path = path_join(config_dir, "relay.json"))
                ? document_read_file(f->path, DOCUMENT_MAX, &f->bytes)
                : -ENOMEM;

    if (r < 0 && r != -ENOENT)
        return log_errno(r, "cannot read %s/relay.json", config_dir) == 0;
    return parse(f, r < 0 ? SLICE(NEW_FILE) : buffer_slice(&f->bytes));
}

void front_file_clear(FrontFile *f) {
    free(f->path);
    buffer_clear(&f->bytes);
    buffer_clear(&f->text);
    document_clear(&f->document);
}

/* `parent` is the key of an object at the top, or NULL for the top itself. Takes over `value`. */
static bool add_if_missing(FrontFile *f, const char *parent, const char *key, json_object *value) {
    Slice object = parent ? jtext_find(f->document.root, parent) : f->document.root;
    AUTO_JTREE json_object *owned = value;
    AUTO_BUFFER Buffer edited = {0};

    if (jtext_find(object, key).data)
        return true;
    pool_edit_add_member(&edited, &f->document, buffer_slice(&f->text), object, key, owned);
    f->is_edited = true;
    return document_allocated(&f->document, owned && !edited.failed) &&
           parse(f, buffer_slice(&edited));
}

bool front_file_add_portal(FrontFile *f, const char *url, bool pins_hub) {
    Slice auth = jtext_find(f->document.root, "auth"), portal = jtext_find(auth, "portal");

    if ((auth.data && !jtext_is_object(auth)) || (portal.data && !jtext_is_object(portal))) {
        document_error(
            &f->document, portal.data ? portal : auth,
            "this keeps the portal off, and setup changes no setting; take it out first");
        return false;
    }
    return add_if_missing(f, NULL, "publicUrl", json_object_new_string(url)) &&
           (!pins_hub ||
            add_if_missing(f, NULL, "defaultServer", json_object_new_string(HUB_OF_ALL))) &&
           add_if_missing(f, NULL, "auth", jtree_parse(SLICE("{\"portal\": {}}"))) &&
           add_if_missing(f, "auth", "portal", json_object_new_object());
}

bool front_file_save(const FrontFile *f) {
    if (!f->is_edited)
        return true;
    /* The front reads it, and has a user of its own. */
    return config_save(f->path, &f->text, &f->bytes) &&
           (f->bytes.size > 0 || chmod(f->path, 0644) == 0 ||
            log_errno(-errno, "%s", f->path) == 0);
}

void front_file_restore(const FrontFile *f) {
    if (f->is_edited)
        config_save(f->path, &f->bytes, &f->text);
}
