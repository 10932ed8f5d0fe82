/*
 * `mask`: a skill's files are listed with their digests, which a masked file would not have. So a
 * skill with a secret is withheld instead. A secret in a file shows only when that is first read.
 */
#include "lib/json/json-digest.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"
#include "pool/stages/stage-list.h"

#define FILES_MAX 4096
#define WITHHELD "The skill is withheld, since it holds a secret (mask)"

/* An item of Server.skill_files. It is withheld only for as long as it has this digest. */
typedef struct SkillFile {
    uint64_t uri, digest;
    bool is_withheld;
} SkillFile;

static uint64_t key_of(Slice value) {
    Digest digest = jtext_digest(value.data ? value : SLICE("null"), NULL);

    return digest_key(&digest);
}

static SkillFile *find_file(Server *server, Slice uri, bool adds) {
    Buffer *all = &server->skill_files;
    SkillFile file = {key_of(uri)};
    size_t n = all->size / sizeof file;

    for (size_t i = 0; i < n; i++)
        if (((SkillFile *)all->data)[i].uri == file.uri)
            return (SkillFile *)all->data + i;
    if (adds && n < FILES_MAX)
        buffer_append(all, (Slice){(char *)&file, sizeof file});
    return all->size > n * sizeof file ? (SkillFile *)all->data + n : NULL;
}

/* Notes the skill's files. */
static bool is_withheld(Server *server, Slice skill) {
    bool has_secret = mask_marker_is_in(skill);

    for (Slice rest = jtext_items(jtext_find(skill, "resources")), item;
         (item = jtext_take_token(&rest)).data;) {
        SkillFile *file = find_file(server, jtext_find(item, "uri"), true);
        uint64_t digest = key_of(jtext_find(item, "digest"));

        if (!file)
            continue;
        file->is_withheld &= file->digest == digest || file->digest == 0;
        file->digest = digest;
        has_secret |= file->is_withheld;
    }
    return has_secret;
}

static bool has_masked_file(Server *server, Slice contents) {
    bool has_any = false;

    for (Slice rest = jtext_items(contents), item; (item = jtext_take_token(&rest)).data;) {
        Slice uri = jtext_find(item, "uri");
        bool is_of_scheme = slice_starts_with(uri, SLICE("\"skill:"));
        SkillFile *file = is_of_scheme || server->skill_files.size > 0
                              ? find_file(server, uri, is_of_scheme)
                              : NULL;
        bool is_masked = (file || is_of_scheme) && mask_marker_is_in(item);

        if (file)
            file->is_withheld = is_masked;
        has_any |= is_masked;
    }
    return has_any;
}

static bool write_other_skills(Buffer *out, Server *server, const Message *reply, Slice skills) {
    AUTO_BUFFER Buffer kept = {0};
    JsonWriter w = {&kept};
    bool has_withheld = false;

    jwrite(&w, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_items(skills), skill; (skill = jtext_take_token(&rest)).data;)
        if (is_withheld(server, skill))
            has_withheld = true;
        else
            jwrite(&w, J_RAW(NULL, skill));
    jwrite(&w, J_END_ARRAY);
    if (!has_withheld)
        return false;

    Rope rope = message_edited(reply, &(RopeEdit){skills, buffer_slice(&kept)}, 1);
    rope_write(out, &rope);
    return true;
}

bool reply_skills(Call *call, const Message *reply, Buffer *out) {
    Method method = call_info(call)->method;

    if (method != METHOD_READ && method != METHOD_SKILLS_LIST && method != METHOD_SKILL_GET)
        return false;

    Server *server = pool_session_server(pool_call_session(call));
    Slice result = message_get(reply, FIELD_RESULT);
    if (!server->config.mask.is_on)
        return false;
    if (method == METHOD_SKILLS_LIST)
        return write_other_skills(out, server, reply, jtext_find(result, "skills"));
    if (method == METHOD_READ ? !has_masked_file(server, jtext_find(result, "contents"))
                              : !is_withheld(server, jtext_find(result, "skill")))
        return false;
    server_warn(server, "a skill is withheld, since it holds a secret (mask)");
    jsonrpc_write_error(out, message_get(reply, FIELD_ID), JSONRPC_INVALID_PARAMS, WITHHELD);
    return true;
}
