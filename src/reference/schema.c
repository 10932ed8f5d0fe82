/* A schema is for editors: it knows keys and types. 'mcp-relay check' knows much more. */
#include "reference/schema.h"

#include <ctype.h>
#include <err.h>

#include "lib/json/json-tree.h"
#include "reference/setting-walk.h"

/* It is the latest draft that every editor's language server knows in full. */
#define DRAFT "http://json-schema.org/draft-07/schema#"

static json_object *parse(const char *before, const char *json, const char *after) {
    AUTO_BUFFER Buffer text = {0};

    buffer_printf(&text, "%s%s%s", before, json, after);

    json_object *value = jtree_parse(buffer_slice(&text));
    if (!value)
        errx(EXIT_FAILURE, "a table of settings has text that is not JSON: %s", json);
    return value;
}

static json_object *add_form(json_object *forms, const char *name) {
    json_object *form = jtree_add_object(forms, NULL);

    jtree_put_bytes(form, "type", slice_of(name));
    return form;
}

static void describe_type(json_object *out, const SettingType *type, json_object *definitions);

static void describe_object(json_object *out, const SettingType *type, json_object *definitions) {
    SettingCursor cursor = {0};

    jtree_put_bytes(out, "type", SLICE("object"));
    jtree_put_bool(out, "additionalProperties", false);

    json_object *properties = jtree_add_object(out, "properties");
    for (const Setting *s; (s = setting_next(type, &cursor));) {
        json_object *property = jtree_add_object(properties, s->key);

        jtree_put_bytes(property, "description", slice_of(setting_resolve(type, s)->help));
        if (s->default_json)
            jtree_put(property, "default", parse("", s->default_json, "\n"));
        describe_type(property, s->type, definitions);
    }
    for (char *const *key = type->ignored_keys; key && *key; key++)
        jtree_put_bytes(jtree_add_object(properties, *key), "description",
                        SLICE("A client's own setting, which the relay ignores."));
}

/* An object with a title may stand in several places, so it is defined once. */
static void refer_to_object(json_object *out, const SettingType *type, json_object *definitions) {
    AUTO_BUFFER Buffer pointer = {0};

    buffer_printf(&pointer, "#/definitions/");
    for (const char *c = type->title; *c; c++)
        buffer_append_char(&pointer, *c == ' ' ? '-' : (char)tolower((unsigned char)*c));
    jtree_put_bytes(out, "$ref", buffer_slice(&pointer));

    const char *name = strrchr(buffer_string(&pointer), '/') + 1;
    if (!jtree_member(definitions, name, json_type_object))
        describe_object(jtree_add_object(definitions, name), type, definitions);
}

static void add_forms(json_object *forms, const SettingType *type, json_object *definitions) {
    AUTO_JTREE json_object *plain = parse("[", type->schema ?: "", "]");

    JTREE_FOREACH(form, plain)
        jtree_append(forms, json_object_get(form));
    if (type->choices)
        jtree_put_strv(jtree_add_object(forms, NULL), "enum", (char *const *)type->choices);
    if (type->item)
        describe_type(jtree_add_object(add_form(forms, "array"), "items"), type->item, definitions);
    if (type->value)
        describe_type(jtree_add_object(add_form(forms, "object"), "additionalProperties"),
                      type->value, definitions);
    if (type->tables[0])
        (type->title ? refer_to_object : describe_object)(jtree_add_object(forms, NULL), type,
                                                          definitions);
    if (type->also)
        add_forms(forms, type->also, definitions);
}

/* Most settings take null for "not set". 'check' refuses it for the others. */
static void describe_type(json_object *out, const SettingType *type, json_object *definitions) {
    json_object *forms = jtree_add_array(out, "anyOf");

    add_forms(forms, type, definitions);
    add_form(forms, "null");
}

void schema_write(Buffer *out, const SettingType *file) {
    AUTO_JTREE json_object *schema = json_object_new_object();
    json_object *definitions = json_object_new_object();

    jtree_put_bytes(schema, "$schema", SLICE(DRAFT));
    jtree_put_bytes(schema, "title", slice_of(file->title));
    /* These two are VS Code's. */
    jtree_put_bool(schema, "allowComments", true);
    jtree_put_bool(schema, "allowTrailingCommas", true);
    describe_object(schema, file, definitions);
    jtree_put(schema, "definitions", definitions);
    buffer_printf(out, "%s\n",
                  json_object_to_json_string_ext(schema, JSON_C_TO_STRING_PRETTY |
                                                             JSON_C_TO_STRING_SPACED |
                                                             JSON_C_TO_STRING_NOSLASHESCAPE));
}
