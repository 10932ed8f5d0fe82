#include "lib/config/rename-config.h"

#include <syslog.h>

#include "lib/base/text.h"
#include "lib/config/settings.h"
#include "lib/json/json-text.h"
#include "lib/json/json-writer.h"

#define NAME_SIZE_MAX 128

void renames_clear(Renames *renames) {
    for (Rename *r = renames->all; r && r < renames->all + renames->count; r++) {
        free(r->tool);
        free(r->name);
        free(r->description);
    }
    free(renames->all);
    *renames = (Renames){0};
}

/* A description is prose, so ${...} is not expanded. */
static void read_description(Document *d, const char *key, Slice value, void *field) {
    free(*(char **)field);
    *(char **)field = document_text(d, key, value);
}

static void check_name(Document *d, const ConfigMember *m, const Renames *renames,
                       const Rename *r) {
    if (!r->name)
        return;
    if (strlen(r->name) > NAME_SIZE_MAX || !text_is_printable(slice_of(r->name)))
        document_error(d, m->value, "rename: a name must be at most %d printable bytes",
                       NAME_SIZE_MAX);
    for (const Rename *other = renames->all; other < r; other++)
        if (other->name && strcmp(other->name, r->name) == 0)
            document_error(d, m->value, "rename: \"%s\" and \"%s\" would both be \"%s\"",
                           other->tool, r->tool, r->name);
}

static const Setting rename_settings[] = {
    {"name", setting_text, offsetof(Rename, name), .type = &type_string, .help = "Its new name."},
    {"description", read_description, offsetof(Rename, description), .type = &type_string,
     .help = "Its new description."},
    {0},
};

static const SettingType type_rename = {"object", SCHEMA_OF("string"), .tables = {rename_settings}};
const SettingType type_renames = {"object", .value = &type_rename, .value_name = "TOOL"};

void renames_read(Document *d, const char *key, Slice value, void *field) {
    AUTO_MEMBERS ConfigMembers members =
        members_of(d, key, slice_is(value, "null") ? SLICE("{}") : value);
    Renames *renames = field;

    renames_clear(renames);
    for (ConfigMember m; members_next(&members, &m);) {
        Rename *grown = reallocarray(renames->all, renames->count + 1, sizeof *grown);

        if (!document_allocated(d, grown))
            return;
        renames->all = grown;

        Rename *r = &grown[renames->count];
        *r = (Rename){.tool = strdup(m.key)};
        if (!document_allocated(d, r->tool))
            return;
        renames->count++;
        if (jtext_is_string(m.value))
            setting_text(d, m.key, m.value, &r->name);
        else
            settings_read(d, rename_settings, m.key, m.value, r);
        check_name(d, &m, renames, r);
    }
}

const Rename *renames_find(const Renames *renames, Slice tool) {
    for (size_t i = 0; i < renames->count; i++)
        if (jtext_string_is(tool, slice_of(renames->all[i].tool)))
            return &renames->all[i];
    return NULL;
}

const Rename *renames_find_new(const Renames *renames, Slice name) {
    for (size_t i = 0; i < renames->count; i++)
        if (renames->all[i].name && jtext_string_is(name, slice_of(renames->all[i].name)))
            return &renames->all[i];
    return NULL;
}

bool renames_write_call(Buffer *out, const Renames *renames, const Message *request) {
    Slice name = message_get(request, FIELD_NAME);
    const Rename *rename =
        request->method == METHOD_TOOL_CALL ? renames_find_new(renames, name) : NULL;
    AUTO_BUFFER Buffer own = {0};

    if (!rename)
        return false;
    jwrite_string(&own, rename->tool);

    Rope renamed = message_edited(request, &(RopeEdit){name, buffer_slice(&own)}, 1);
    rope_write(out, &renamed);
    out->failed |= own.failed;
    return true;
}
