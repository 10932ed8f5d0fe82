#include "cli/common/command.h"

#include <assert.h>
#include <getopt.h>
#include <stdarg.h>
#include <sysexits.h>

#include "lib/base/log.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#define OPTIONS_MAX 32
/* getopt_long() returns this plus the option's index. */
#define FIRST_OPTION 256

typedef struct CommandLine {
    const Command *table;
    Arguments arguments;
    size_t n_operands;
    bool wants_help;
    CommandOption options[OPTIONS_MAX]; /* of every entry in the table, without duplicates */
    bool is_given[OPTIONS_MAX];
    size_t n_options;
} CommandLine;

static PRINTF_LIKE(2, 3) int misuse(const CommandLine *l, const char *format, ...) {
    char problem[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    log_error("%s; see 'mcp-relay %s --help'", problem, l->table->name);
    return EX_USAGE;
}

static size_t find_option(const CommandOption *options, size_t count, const char *name) {
    size_t i = 0;

    while (i < count && strcmp(options[i].name, name) != 0)
        i++;
    return i;
}

/*
 * Appends the command's options that are not in `options` yet, and returns the new count. A command
 * may redeclare a common option to give it other help text.
 */
static size_t add_options(CommandOption *options, size_t count, const Command *c, Arguments *a) {
    const CommandOption usual[] = {
        {"listen", OPTION_TEXT, &a->listen, "[HOST:]PORT", "act on the run that listens there"},
        {"state", OPTION_TEXT, &a->state, "DIR", "act on the run that has this --state"},
        {"config", OPTION_TEXT, &a->config, "FILE_OR_DIR",
         "act on this configuration, even if no relay runs"},
        {"json", OPTION_FLAG, &a->json, NULL, "print JSON"},
    };

    for (const CommandOption *o = c->options; o && o->name && count < OPTIONS_MAX; o++)
        if (find_option(options, count, o->name) == count)
            options[count++] = *o;
    for (size_t i = 0; i < ELEMENTSOF(usual) && count < OPTIONS_MAX; i++) {
        size_t at = find_option(options, count, usual[i].name);

        if (at < count)
            options[at].field = usual[i].field;
        else if (c->takes & 1U << i)
            options[count++] = usual[i];
    }
    return count;
}

void command_write_name(Buffer *out, const Command *c) {
    buffer_printf(out, "%s%s%s", c->name, c->action ? " " : "", c->action ?: "");
}

void command_print_summary(FILE *out, const Command *c) {
    AUTO_BUFFER Buffer name = {0};

    command_write_name(&name, c);
    if (c->summary)
        fprintf(out, "  %-18s %s\n", buffer_string(&name), c->summary);
}

void command_print_help(const Command *c) {
    CommandOption options[OPTIONS_MAX];
    size_t count = add_options(options, 0, c, &(Arguments){0});
    AUTO_BUFFER Buffer text = {0};

    command_write_name(&text, c);
    printf("Usage: mcp-relay %s [OPTIONS]%s%s\n\n%s.\n%s\n", buffer_string(&text),
           c->operands ? " " : "", c->operands ?: "", c->summary ?: "For the package's own scripts",
           c->details ?: "");
    for (const CommandOption *o = options; o < options + count; o++) {
        buffer_reset(&text);
        buffer_printf(&text, "--%s %s", o->name, o->value_name ?: "");
        if (o->help)
            printf("  %-26s %s\n", buffer_string(&text), o->help);
    }
}

/* The functions below return -1 to continue, or an exit status. */
static int take_option(CommandLine *l, size_t index) {
    const CommandOption *o = &l->options[index];

    assert(o->field);
    if (l->is_given[index] && o->field == &l->arguments.config)
        return misuse(l, "put several pool files in a folder, and give only once '--config'");
    l->is_given[index] = true;

    switch (o->type) {
    case OPTION_FLAG:
        *(bool *)o->field = true;
        return -1;
    case OPTION_TEXT:
        *(const char **)o->field = optarg;
        return -1;
    case OPTION_LIST:
        return strv_push(o->field, slice_of(optarg)) < 0 ? EX_OSERR : -1;
    default:
        /* Do not echo the argument, since it may be a secret. */
        if (!strchr(optarg, '=') || *optarg == '=')
            return misuse(l, "give NAME=VALUE after '--%s'", o->name);
        return strv_env_put(o->field, optarg) < 0 ? EX_OSERR : -1;
    }
}

static int take_operand(CommandLine *l, char *word) {
    if (l->n_operands == OPERANDS_MAX)
        return misuse(l, "unexpected argument '%s'", word);
    l->arguments.operands[l->n_operands++] = word;
    return -1;
}

static int parse(CommandLine *l, int argc, char **argv) {
    struct option known[OPTIONS_MAX + 2] = {{"help", no_argument, NULL, 'h'}};
    int status = -1, at = optind;

    for (const Command *c = l->table; c->name; c++)
        l->n_options = add_options(l->options, l->n_options, c, &l->arguments);
    for (size_t i = 0; i < l->n_options; i++)
        known[i + 1] = (struct option){
            l->options[i].name, l->options[i].type == OPTION_FLAG ? no_argument : required_argument,
            NULL, FIRST_OPTION + (int)i};

    for (int option; status < 0 && (option = getopt_long(argc, argv, "-:h", known, NULL)) >= 0;
         at = optind)
        if (option >= FIRST_OPTION)
            status = take_option(l, (size_t)(option - FIRST_OPTION));
        else if (option == 1)
            status = take_operand(l, optarg);
        else if (option == 'h')
            l->wants_help = true;
        else
            status = misuse(l, "%s '%.*s'",
                            option == ':'            ? "a value is missing after"
                            : optopt >= FIRST_OPTION ? "no value may follow"
                                                     : "unknown option",
                            (int)strcspn(argv[at], "="), argv[at]);

    /* If anything is left at `at`, it is "--". */
    if (status < 0 && at < argc && (l->table->takes & TAKES_COMMAND))
        l->arguments.command = argv + optind;
    for (; status < 0 && !l->arguments.command && optind < argc; optind++)
        status = take_operand(l, argv[optind]);
    return status;
}

/* Returns the entry that the first operand names, or else the one with no action, or NULL. */
static const Command *take_action(CommandLine *l) {
    char **operands = l->arguments.operands;
    const Command *plain = NULL;

    for (const Command *c = l->table; c->name; c++)
        if (!c->action) {
            plain = c;
        } else if (*operands && strcmp(*operands, c->action) == 0) {
            l->arguments.action = c->action;
            memmove(operands, operands + 1, l->n_operands-- * sizeof *operands);
            return c;
        }
    return plain;
}

static int refuse_action(const CommandLine *l) {
    AUTO_BUFFER Buffer actions = {0};

    for (const Command *c = l->table; c->name; c++)
        buffer_printf(&actions, "%s%s", c == l->table ? "" : c[1].name ? ", " : " or ", c->action);
    return misuse(l, "give %s after '%s'", buffer_string(&actions), l->table->name);
}

static bool takes_option(const Command *c, const char *name) {
    CommandOption options[OPTIONS_MAX];
    size_t count = add_options(options, 0, c, &(Arguments){0});

    return find_option(options, count, name) < count;
}

static int refuse_option(const CommandLine *l, const char *name) {
    AUTO_BUFFER Buffer takers = {0};

    for (const Command *c = l->table; c->name; c++)
        if (takes_option(c, name)) {
            buffer_printf(&takers, "%s", takers.size > 0 ? "' and '" : "");
            command_write_name(&takers, c);
        }
    return misuse(l, "--%s is only for '%s'", name, buffer_string(&takers));
}

static int check(const CommandLine *l, const Command *c) {
    const char *problem = c->check ? c->check(&l->arguments) : NULL;

    for (size_t i = 0; i < l->n_options; i++) {
        if (l->is_given[i] && !takes_option(c, l->options[i].name))
            return refuse_option(l, l->options[i].name);
    }
    if (problem)
        return misuse(l, "%s", problem);
    if (l->n_operands > c->max_operands)
        return misuse(l, "unexpected argument '%s'", l->arguments.operands[c->max_operands]);
    if (l->n_operands < c->min_operands)
        return misuse(l, "an argument is missing: '%s' needs %s", c->action ?: c->name,
                      c->operands);
    return -1;
}

/* json-c passes any bytes on, and a command may repeat its arguments. */
static void print_as_utf8(Slice text) {
    while (text.size > 0) {
        int size = utf8_decode(text, &(uint32_t){0});
        Slice character = slice_take(&text, size > 0 ? (size_t)size : 1);

        printf("%.*s", SLICE_ARGS(size > 0 ? character : SLICE(UTF8_REPLACEMENT)));
    }
    putchar('\n');
}

static int operate(const Command *c, const Arguments *a) {
    AUTO_JTREE json_object *out = json_object_new_object();
    AUTO_BUFFER Buffer text = {0};
    bool ok = c->operate(a, out);

    jtree_put_bool(out, "ok", ok);
    jtree_write(&text, out);
    if (a->json)
        print_as_utf8(buffer_slice(&text));
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_main(const Command *table, int argc, char **argv) {
    CommandLine l = {table};
    int status = parse(&l, argc, argv);
    const Command *c = take_action(&l);

    if (status >= 0)
        return status;
    if (l.wants_help) {
        for (const Command *each = table; each->name; each++)
            if (!l.arguments.action || each == c) {
                fputs(each == table || l.arguments.action ? "" : "\n", stdout);
                command_print_help(each);
            }
        return EXIT_SUCCESS;
    }
    if (!c)
        return refuse_action(&l);
    if ((status = check(&l, c)) >= 0)
        return status;
    return c->run ? c->run(&l.arguments) : operate(c, &l.arguments);
}
