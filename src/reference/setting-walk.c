#include "reference/setting-walk.h"

#include <err.h>

const Setting *setting_next(const SettingType *type, SettingCursor *c) {
    while (c->table < SETTING_TABLES_MAX && type->tables[c->table]) {
        const Setting *s = c->setting = c->setting ? c->setting + 1 : type->tables[c->table];

        if (!s->key)
            *c = (SettingCursor){c->table + 1};
        else if (s->type && (s->help || s->alias_of))
            return s;
        else if (!s->is_misplaced)
            errx(EXIT_FAILURE, "the setting \"%s\" needs a type and help in its table", s->key);
    }
    return NULL;
}

const Setting *setting_resolve(const SettingType *type, const Setting *setting) {
    SettingCursor cursor = {0};

    for (const Setting *s; (s = setting_next(type, &cursor));)
        if (strcmp(s->key, setting->alias_of ?: setting->key) == 0)
            return s;
    errx(EXIT_FAILURE, "\"%s\" is an alias of no setting", setting->key);
}
