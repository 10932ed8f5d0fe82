/* Skills are resources, and so are held to `resources`: no closed one is named in what lists them.
 */
#include "lib/json/json-text.h"
#include "pool/service/service-private.h"

static void write_open_files(Buffer *out, const ItemRules *rules, Slice files) {
    size_t start = out->size;

    buffer_append_char(out, '[');
    for (Slice rest = jtext_items(files), file; (file = jtext_take_token(&rest)).data;)
        if (item_rules_allow_item(rules, LIST_RESOURCES, file))
            buffer_printf(out, "%s%.*s", out->size > start + 1 ? "," : "", SLICE_ARGS(file));
    buffer_append_char(out, ']');
}

static void write_skill(Buffer *out, const ItemRules *rules, Slice skill) {
    Slice files = jtext_find_only(skill, SLICE("resources"), &out->failed);

    if (!jtext_is_array(files)) {
        buffer_append(out, skill);
        return;
    }
    buffer_append(out, slice_take(&skill, (size_t)(files.data - skill.data)));
    write_open_files(out, rules, files);
    buffer_append(out, slice_skip(skill, files.size));
}

static void write_open_skills(Buffer *out, const ItemRules *rules, Slice skills) {
    size_t start = out->size;

    buffer_append_char(out, '[');
    for (Slice rest = jtext_items(skills), skill; (skill = jtext_take_token(&rest)).data;)
        if (item_rules_allow_item(rules, LIST_RESOURCES, skill)) {
            buffer_append(out, out->size > start + 1 ? SLICE(",") : SLICE(""));
            write_skill(out, rules, skill);
        }
    buffer_append_char(out, ']');
}

void skill_policy_apply(const Service *service, const Caller *caller, Method method,
                        Splice *reply) {
    ItemRules rules = access_rules_for(&service->server.config.access, caller, LIST_RESOURCES);
    Slice key = method == METHOD_SKILLS_LIST ? SLICE("skills")
                : method == METHOD_SKILL_GET ? SLICE("skill")
                                             : SLICE("resources");

    if (!item_rules_restrict(&rules))
        return;

    /* If the key is there twice, the client might read the one that we have not. */
    Slice value =
        jtext_find_only(message_get(reply->message, FIELD_RESULT), key, &reply->text.failed);
    if (!value.data)
        return;

    Buffer *out = splice_replace(reply, value);
    if (method == METHOD_SKILLS_LIST)
        write_open_skills(out, &rules, value);
    else if (method == METHOD_SKILL_GET)
        write_skill(out, &rules, value);
    else
        write_open_files(out, &rules, value);
}
