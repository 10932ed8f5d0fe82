/* Skills are resources, so `resources` applies: denied ones are removed from skill listings. */
#include "lib/json/json-text.h"
#include "pool/core/access.h"
#include "pool/stages/stage-list.h"

static void write_open_files(JsonWriter *w, const ItemRules *rules, Slice files) {
    jwrite(w, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_items(files), file; (file = jtext_take_token(&rest)).data;)
        if (item_rules_allow_item(rules, LIST_RESOURCES, file))
            jwrite(w, J_RAW(NULL, file));
    jwrite(w, J_END_ARRAY);
}

static void write_skill(JsonWriter *w, const ItemRules *rules, Slice skill) {
    Slice files = jtext_find_only(skill, SLICE("resources"), &w->out->failed);

    if (!jtext_is_array(files)) {
        jwrite(w, J_RAW(NULL, skill));
        return;
    }
    jwrite(w, J_BEGIN_OBJECT(NULL));
    for (Slice rest = jtext_inside(skill), key; (key = jtext_take_token(&rest)).data;) {
        Slice value = jtext_take_token(&rest);

        jwrite(w, J_KEY(key));
        if (value.data == files.data)
            write_open_files(w, rules, files);
        else
            jwrite(w, J_RAW(NULL, value));
    }
    jwrite(w, J_END_OBJECT);
}

static void write_open_skills(JsonWriter *w, const ItemRules *rules, Slice skills) {
    jwrite(w, J_BEGIN_ARRAY(NULL));
    for (Slice rest = jtext_items(skills), skill; (skill = jtext_take_token(&rest)).data;)
        if (item_rules_allow_item(rules, LIST_RESOURCES, skill))
            write_skill(w, rules, skill);
    jwrite(w, J_END_ARRAY);
}

void result_skills(const StagedResult *r, Splice *reply) {
    if (r->method != METHOD_SKILLS_LIST && !method_names_skill(r->method))
        return;

    ItemRules rules =
        access_rules_for(&service_server(r->service)->config.access, r->caller, LIST_RESOURCES);
    Slice key = r->method == METHOD_SKILLS_LIST ? SLICE("skills")
                : r->method == METHOD_SKILL_GET ? SLICE("skill")
                                                : SLICE("resources");
    if (!item_rules_restrict(&rules))
        return;

    /* If the key is duplicated, the client might read the value that we have not filtered. */
    Slice value =
        jtext_find_only(message_get(reply->message, FIELD_RESULT), key, &reply->text.failed);
    if (!value.data)
        return;

    JsonWriter w = {splice_replace(reply, value)};
    if (r->method == METHOD_SKILLS_LIST)
        write_open_skills(&w, &rules, value);
    else if (r->method == METHOD_SKILL_GET)
        write_skill(&w, &rules, value);
    else
        write_open_files(&w, &rules, value);
}
