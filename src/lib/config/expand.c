#include "lib/config/expand.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>

#include "lib/base/strv.h"
#include "lib/config/dialect.h"
#include "lib/contract/connect.h"
#include "lib/contract/keeper.h"

static const char PROMPT[] = "is a prompt of VS Code's, which the relay cannot show";

bool variable_is_named_as_secret(const char *assignment) {
    static char *const telling[] = {"*KEY=*",  "*TOKEN=*", "*SECRET=*", "*PASSWORD=*",
                                    "*PASS=*", "*_PAT=*",  NULL};

    return strv_find_glob(telling, assignment, FNM_CASEFOLD);
}

bool name_is_of_secret(Slice name) {
    char assignment[160];

    snprintf(assignment, sizeof assignment, "%.*s=", SLICE_ARGS(slice_head(name, 128)));
    return variable_is_named_as_secret(assignment);
}

static void note_secret(const Document *d, Buffer *out, Slice name, const char *value) {
    AUTO_BUFFER Buffer assignment = {0};

    if (!d->used_secrets || !name_is_of_secret(name))
        return;
    buffer_printf(&assignment, "%.*s=%s", SLICE_ARGS(name), value);
    out->failed |= assignment.failed || strv_env_put(d->used_secrets, assignment.data) < 0;
}

/* Returns the brace that closes the "${" at the start of the text, or NULL. */
static const char *find_close(const char *text) {
    unsigned depth = 0;

    for (; *text; text++)
        if (*text == '{')
            depth++;
        else if (*text == '}' && --depth == 0)
            return text;
    return NULL;
}

static const char *expand_placeholder(const Document *d, Buffer *out, const char **text) {
    Slice rest = slice_of(*text);
    const char *mark = slice_eat(&rest, SLICE("${process.id}"))    ? KEEPER_MARK_ID
                       : slice_eat(&rest, SLICE("${process.tmp}")) ? KEEPER_MARK_TMP
                       : slice_eat(&rest, SLICE("${server.data}")) ? KEEPER_MARK_SERVER_DATA
                       : slice_eat(&rest, SLICE("${user.data}"))   ? KEEPER_MARK_USER_DATA
                                                                   : NULL;

    if (!mark)
        return slice_starts_with(rest, SLICE("${server."))
                   ? "is not ${server.data}"
                   : "is not ${process.id} or ${process.tmp}";
    if (!d->per_process)
        return "can stand only in args, env and stopCommand";
    buffer_append(out, slice_of(mark));
    *text = rest.data;
    return NULL;
}

static const char *expand_user_value(const Document *d, Buffer *out, const char **text) {
    const char *name = *text + strlen("${" USER_VALUE_PREFIX);
    size_t size = strspn(name, VARIABLE_CHARACTERS "-");

    if (size == 0 || size > 64 || name[size] != '}')
        return "needs a name of up to 64 letters, digits, '_' and '-'";
    if (!d->per_process && !d->in_header)
        return "can stand only in args, env and headers";
    buffer_printf(out, KEEPER_MARK_USER "%.*s}", (int)size, name);
    *text = name + size + 1;
    return NULL;
}

/* The predefined variables of VS Code and Cursor. */
static const char *editor_variable(const Document *d, Slice name, char **storage) {
    if (slice_is(name, "userHome"))
        return strv_env_get(document_environment(d), SLICE("HOME"));
    if (slice_is(name, "pathSeparator"))
        return "/";
    return slice_is(name, "workspaceFolder") ? *storage = dialect_project_dir(d->path) : NULL;
}

/* `text` follows "${input:". */
static void report_prompt(Document *d, const char *name, Slice place, const char *text) {
    int size = (int)MIN(strspn(text, VARIABLE_CHARACTERS ".-"), 63);
    AUTO_FREE char *file = document_secrets_path(d->path);
    char variable[64] = "";

    for (int i = 0; i < size; i++)
        variable[i] =
            (char)(text[i] == '-' || text[i] == '.' ? '_' : toupper((unsigned char)text[i]));
    document_error(d, place,
                   "%s: ${input:%.*s} %s: write ${%s} instead, and the line %s=VALUE in %s", name,
                   size, text, PROMPT, variable, variable, file ?: "the .env file");
}

/* Returns what passes the checks at that place in the value of `key`, after the text `before`. */
static const char *stand_in_for(const Document *d, const char *variable, const char *key,
                                Slice before) {
    if (variable && !strv_contains(*d->report->unset, variable))
        strv_push(d->report->unset, slice_of(variable));
    if (before.size > 0)
        return before.data[before.size - 1] == ':' ? "1" : "unset";
    if (strcmp(key, "database") == 0)
        return "postgresql://unset.invalid/unset";
    return strv_find_glob((char *[]){"*url", "*endpoint", "*proxy", "issuer", "registry", NULL},
                          key, FNM_CASEFOLD)
               ? "https://unset.invalid"
               : "unset";
}

/*
 * Appends the value of the reference at *text and advances past it. If the default applies,
 * advances to that instead, and counts one more closing brace to drop. Returns an error message, or
 * NULL.
 */
static const char *expand_reference(const Document *d, const char *key, Buffer *out,
                                    const char **text, unsigned *in_defaults) {
    const char *close = find_close(*text), *name = *text + 2;

    if (strncmp(name, "process.", 8) == 0 || strncmp(name, "server.", 7) == 0 ||
        strncmp(name, "user.data}", 10) == 0)
        return expand_placeholder(d, out, text);
    if (slice_starts_with(slice_of(name), SLICE(USER_VALUE_PREFIX)))
        return expand_user_value(d, out, text);
    if (d->in_rule && strncmp(name, "caller}", 7) == 0) {
        buffer_append_char(out, CALLER_MARK);
        *text = name + 7;
        return NULL;
    }
    if (strncmp(name, "input:", 6) == 0)
        return PROMPT;
    if (strncmp(name, "env:", 4) == 0)
        name += 4;

    const char *after = name + strspn(name, VARIABLE_CHARACTERS);
    bool has_default = strncmp(after, ":-", 2) == 0;
    if (!close || after == name || (after != close && !has_default))
        return "is not ${NAME}, ${env:NAME} or ${NAME:-default}; write $${ for a literal ${";

    Slice variable = {name, after - name};
    AUTO_FREE char *project = NULL, *wanted = slice_dup(variable);

    if (wanted && strv_contains(d->callers_variables, wanted)) {
        buffer_printf(out, CONNECT_MARK "%s}", wanted);
        *text = has_default ? *text : close + 1;
        return has_default ? "is the caller's own, so its default belongs in env" : NULL;
    }

    const char *value =
        strv_env_get(d->secrets, variable) ?: strv_env_get(document_environment(d), variable);
    if (!value)
        value = editor_variable(d, variable, &project);
    if (has_default && (!value || !*value)) {
        *text = after + 2;
        ++*in_defaults;
        return NULL;
    }
    if (!value && slice_is(variable, "workspaceFolder"))
        return "is known only for a file in a project's .vscode or the like: write the folder "
               "instead";
    if (!value && slice_is(variable, "caller"))
        return "can stand only in a rule's tests and reason";
    if (!value && d->report->unset)
        value = stand_in_for(d, wanted, key, buffer_slice(out));
    if (!value)
        return "is not set, in the environment or in this file's .env file";
    note_secret(d, out, variable, value);
    buffer_append(out, slice_of(value));
    *text = close + 1;
    return NULL;
}

char *expand_variables(Document *d, const char *name, Slice place, const char *text) {
    AUTO_BUFFER Buffer out = {0};
    unsigned in_defaults = 0, in_braces = 0;
    bool ok = true;

    while (*text) {
        if (strncmp(text, "${", 2) == 0) {
            const char *mistake = expand_reference(d, name, &out, &text, &in_defaults);

            if (mistake == PROMPT) {
                report_prompt(d, name, place, text += strlen("${input:"));
                ok = false;
            } else if (mistake) {
                /* Show only the name, since what follows may be a secret. */
                size_t size = 2 + strspn(text + 2, VARIABLE_CHARACTERS ":.");

                document_error(d, place, "%s: %.*s%s} %s", name, (int)size, text,
                               text[size] == '}' ? "" : "...", mistake);
                text += size;
                ok = false;
            }
        } else if (*text == '}' && in_defaults > 0 && in_braces == 0) {
            in_defaults--;
            text++;
        } else {
            if (strncmp(text, "$${", 3) == 0) {
                buffer_append_char(&out, '$');
                text += 2;
            }
            if (in_defaults > 0)
                in_braces += (*text == '{') - (*text == '}');
            buffer_append_char(&out, *text++);
        }
    }

    char *expanded = ok ? buffer_take(&out) : NULL;
    document_allocated(d, expanded || !ok);
    return expanded;
}

char *expand_value(Document *d, const char *name, Slice value) {
    AUTO_FREE char *text = document_text(d, name, value);

    return text ? expand_variables(d, name, value, text) : NULL;
}

/* Returns the rest of the text, or NULL if a quote is not closed. */
static const char *take_word(const char *c, Buffer *word) {
    char quote = 0;

    for (; *c && (quote || !char_is_space(*c)); c++) {
        const char *close = strncmp(c, "${", 2) == 0 ? find_close(c) : NULL;

        if (close) {
            buffer_append(word, (Slice){c, close + 1 - c});
            c = close;
        } else if (*c == quote) {
            quote = 0;
        } else if (!quote && (*c == '"' || *c == '\'')) {
            quote = *c;
        } else {
            if (*c == '\\' && c[1] && (!quote || (quote == '"' && strchr("\"\\", c[1]))))
                c++;
            buffer_append_char(word, *c);
        }
    }
    return quote ? NULL : c;
}

int expand_split_words(const char *text, char ***words) {
    while (*(text += strspn(text, " \t\r\n"))) {
        AUTO_BUFFER Buffer word = {0};

        if (!(text = take_word(text, &word)))
            return -EINVAL;
        if (word.failed || strv_push(words, buffer_slice(&word)) < 0)
            return -ENOMEM;
    }
    return 0;
}

int expand_command(Document *d, const char *name, Slice place, const char *text, char ***argv) {
    AUTO_STRV char **words = NULL;
    int r = expand_split_words(text, &words);

    for (char **word = words; r == 0 && word && *word; word++) {
        d->per_process = word != words;
        AUTO_FREE char *expanded = expand_variables(d, name, place, *word);
        d->per_process = false;

        r = expanded ? strv_push(argv, slice_of(expanded)) : -EBADMSG;
    }
    if (r == -EINVAL)
        document_error(d, place, "%s has a quote that is not closed", name);
    document_allocated(d, r != -ENOMEM);
    return r;
}
