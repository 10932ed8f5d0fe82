/*
 * Collects a server's complete lists, from replies to clients and by fetching them. The owner may
 * cache them. Tool schemas also define which Mcp-Param-* headers a stateless call must have.
 */
#include <errno.h>

#include "lib/base/clock.h"
#include "lib/era/era-private.h"
#include "lib/json/json-text.h"
#include "lib/mcp/jsonrpc.h"

/* How often a list that changes during a fetch is fetched again, before it is accepted as is. */
#define REPEATS_MAX 2

/* An unanswered fetch older than this is restarted when the list is next needed. */
#define FETCH_TIMEOUT (60 * SECOND)

static void ask_for_page(Translator *t, ListKind kind, Slice cursor) {
    AUTO_BUFFER Buffer member = {0};

    jwrite_to(&member, J_RAW("cursor", cursor));
    t->lists.fetches[kind].id = internal_request_send_as(
        t, t->lists.capabilities ?: "{}", list_names[kind].method, buffer_slice(&member));
}

void list_fetch_begin(Translator *t, unsigned lists) {
    LISTS_FOREACH(kind, lists) {
        ListFetch *f = &t->lists.fetches[kind];

        if (f->id != 0 && clock_now() - f->began < FETCH_TIMEOUT)
            continue;
        list_pages_clear(&f->pages);
        f->began = clock_now();
        f->has_changed = false;
        f->was_asked_first = !t->lists.has_had_call;
        ask_for_page(t, kind, SLICE_NONE);
    }
}

void list_fetch_note_change(Translator *t, unsigned lists) {
    Lists *l = &t->lists;
    unsigned wanted = l->has_had_call ? 0 : l->watched;

    if ((l->has_stateless_clients &&
         (lists_offered(t->handshake.capabilities) & LIST_BIT(LIST_TOOLS))) ||
        (settings_of(t)->tracks_tools && l->knows_tools))
        wanted |= LIST_BIT(LIST_TOOLS);
    if (lists & LIST_BIT(LIST_TOOLS))
        l->knows_tools = false;
    if (l->has_had_call)
        l->after_call &= ~lists;
    LISTS_FOREACH(kind, lists)
        l->fetches[kind].has_changed = true;
    if (t->handshake.state >= HANDSHAKE_LISTING)
        list_fetch_begin(t, lists & wanted);
}

static void report_list(Translator *t, ListResult *list) {
    list->was_answered_first = !t->lists.has_had_call;
    if (t->ops->list_received)
        t->ops->list_received(t->owner, list);
}

void list_fetch_note_init_result(Translator *t, const Client *client, Slice result) {
    report_list(
        t, &(ListResult){client, LIST_KINDS, result, .was_asked_first = !t->lists.has_had_call});
}

/* `error` is -ENOENT if the server has no such list. */
static void finish(Translator *t, ListKind kind, const Message *reply, int error) {
    ListFetch *f = &t->lists.fetches[kind];
    AUTO_BUFFER Buffer whole = {0};

    if (error == 0)
        list_pages_write(&whole, &f->pages, kind);
    list_pages_clear(&f->pages);
    f->id = 0;

    if (!f->has_changed || f->n_repeats++ == REPEATS_MAX) {
        bool has_failed = whole.failed || (error < 0 && error != -ENOENT);

        f->n_repeats = 0;
        if (kind == LIST_TOOLS) {
            t->lists.knows_tools = !has_failed;
        }
        report_list(t, &(ListResult){NULL, kind, buffer_slice(&whole), has_failed,
                                     .was_asked_first = f->was_asked_first,
                                     .error = message_get(reply, FIELD_ERROR)});
    } else
        list_fetch_begin(t, LIST_BIT(kind));
}

static void take_page(Translator *t, ListKind kind, const Message *reply) {
    Slice result = message_get(reply, FIELD_RESULT), cursor;
    int r = jsonrpc_error_code(reply) == JSONRPC_METHOD_NOT_FOUND
                ? -ENOENT
                : list_pages_add(&t->lists.fetches[kind].pages, kind, result, &cursor);

    if (kind == LIST_TOOLS)
        param_rules_update(&t->lists.param_rules, result);
    if (r == 0 && cursor.data)
        ask_for_page(t, kind, cursor);
    else
        finish(t, kind, reply, r);
}

bool list_fetch_take_reply(Translator *t, uint64_t id, const Message *reply) {
    LISTS_FOREACH(kind, LISTS_ALL)
        if (id == t->lists.fetches[kind].id) {
            take_page(t, kind, reply);
            return true;
        }
    return false;
}

void list_fetch_note_reply(Call *call, const Message *reply) {
    Translator *t = translator_of_call(call);
    const CallInfo *info = call_info(call);
    Slice result = message_get(reply, FIELD_RESULT);

    /* Not at once: the server would compete for a core with the reply, which is on its way. */
    if (t->lists.after_call && t->lists.has_had_call && !timer_running(&t->lists.pause))
        timer_start(&t->lists.pause, &t->upstream->paused_fetches);
    if (!info->is_cacheable || t->lists.has_had_call || !settings_of(t)->keeps_lists)
        return;
    if (!method_lists(info->method)) {
        if (jtext_is_object(result))
            list_fetch_note_init_result(t, call_client(call), result);
        return;
    }

    ListKind kind = list_kind_named(info->method_name);
    t->lists.watched |= LIST_BIT(kind);
    if (jtext_is_string(jtext_find(result, "nextCursor")))
        list_fetch_begin(t, LIST_BIT(kind));
    else if (jtext_is_array(jtext_find(result, list_names[kind].key)) ||
             jsonrpc_error_code(reply) == JSONRPC_METHOD_NOT_FOUND)
        report_list(t, &(ListResult){call_client(call), kind, result, .was_asked_first = true});
}

void list_fetch_on_paused(Timer *timer) {
    Translator *t = CONTAINER_OF(timer, Translator, lists.pause);

    list_fetch_begin(t, t->lists.after_call);
    t->lists.after_call = 0;
}

void translator_watch_lists(Translator *t, unsigned lists) {
    t->lists.watched = lists;
}

void translator_fetch_lists_after_call(Translator *t, unsigned lists) {
    t->lists.after_call = lists;
}

void translator_fetch_lists(Translator *t, unsigned lists) {
    list_fetch_begin(t, lists);
}

void translator_watch_tools_if_modern(Translator *t) {
    t->lists.needs_schemas = true;
}

bool translator_knows_tools(const Translator *t) {
    return t->lists.knows_tools;
}

bool translator_awaits_list(const Translator *t) {
    LISTS_FOREACH(kind, LISTS_ALL)
        if (t->lists.fetches[kind].id != 0)
            return true;
    return false;
}

void lists_clear(Lists *lists) {
    timer_stop(&lists->pause);
    LISTS_FOREACH(kind, LISTS_ALL)
        list_pages_clear(&lists->fetches[kind].pages);
    param_rules_clear(&lists->param_rules);
    free(lists->capabilities);
}
