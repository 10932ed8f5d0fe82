/*
 * Judges a tool call by `rules`. It reads arguments as their server will decode them, and whatever
 * servers might read in different ways fails its test. No I/O.
 */
#pragma once

#include "lib/config/call-rules.h"
#include "lib/config/name-rules.h"

typedef struct RuledCall {
    const Caller *caller;
    Slice tool;            /* the server's own name, as JSON */
    const char *listed_as; /* its name by `rename`, or NULL */
    Slice arguments;       /* absent if there are none */
    bool is_ambiguous;     /* "arguments" is given twice, or in another letter case */
    ToolHint hint;         /* with TOOL_IS_UNKNOWN, no rule with a hint applies */
} RuledCall;

typedef struct Ruling {
    RuleEffect effect;
    const CallRule *rule;       /* the first with that effect */
    const ArgumentCheck *check; /* of that rule: the one that has failed, or NULL */
    const char *fault;          /* how it has failed; continues "the argument X ..." */
    bool depends_on_hint;       /* a worse hint would make a further rule apply */
    Buffer asks;                /* a pointer to each CallRule that asks */
} Ruling;

/* Fills a zeroed Ruling. */
void rules_judge(const CallRules *rules, const RuledCall *call, Ruling *ruling);
void ruling_clear(Ruling *ruling);

/* Writes the rule's reason, and which argument has failed. Either may be missing. */
void ruling_write_reason(Buffer *out, const Ruling *ruling, Slice user);

bool rule_is_for_caller(const CallRule *rule, const Caller *caller);
/* Looks at `tools` and `hint`. A NULL `name` is an ambiguous one, for which every rule is. */
bool rule_is_for_tool(const CallRule *rule, const NameForms *name, const char *listed_as,
                      ToolHint hint);
