#include <errno.h>

#include "hub/serve/serve-private.h"
#include "hub/views/view-sync.h"

/* The same as the defaults for a pool and its servers. */
#define REPLAY_SIZE (64 * MIB)
#define SESSION_REPLAY_SIZE (4 * MIB)
#define SESSION_TIMEOUT (86400 * SECOND)
#define RECONNECT_TIMEOUT (5 * SECOND)

NamedHub *hub_find_named(const Hub *hub, Slice name) {
    LIST_FOREACH(NamedHub, named_hub, &hub->named_hubs, node)
        if (slice_is(name, named_hub->name))
            return named_hub;
    return NULL;
}

/* A hub's sessions get the longest timeouts that any of its members has. */
static void named_hub_configure(NamedHub *named_hub) {
    SessionSettings settings = {.replay_size = SESSION_REPLAY_SIZE, .revives = true};
    bool has_member = false, has_no_timeout = false;

    LIST_FOREACH(HubMember, m, &named_hub->hub->member_table.all, node) {
        if (!m->link ||
            (named_hub->config && !hub_config_has_server(named_hub->config, m->entry.name)))
            continue;
        has_member = true;
        has_no_timeout |= m->entry.session_timeout == 0;
        settings.unused_timeout = MAX(settings.unused_timeout, m->entry.session_timeout);
        settings.reconnect_timeout = MAX(settings.reconnect_timeout, m->entry.reconnect_timeout);
    }
    if (!has_member || has_no_timeout)
        settings.unused_timeout = has_member ? 0 : SESSION_TIMEOUT;
    settings.reconnect_timeout = settings.reconnect_timeout ?: RECONNECT_TIMEOUT;
    session_set_configure(named_hub->set, &settings);
}

/* Finds or creates the named hub. Returns NULL if out of memory. */
static NamedHub *named_hub_get(Hub *hub, Slice name) {
    NamedHub *named_hub = hub_find_named(hub, name);

    if (named_hub || !(named_hub = calloc(1, sizeof *named_hub + name.size + 1)))
        return named_hub;
    slice_copy_to(named_hub->name, name);
    named_hub->hub = hub;
    named_hub->log = (LogSource){named_hub->name, .fields = {{"MCP_HUB", slice_of(named_hub->name)},
                                                             {"MCP_SERVER", SLICE_NONE}}};
    if (session_set_new(hub->registry, &named_hub->log, &hub_session_ops, &named_hub->set) < 0) {
        free(named_hub);
        return NULL;
    }
    list_init(&named_hub->node);
    list_append(&hub->named_hubs, &named_hub->node);
    named_hub_configure(named_hub);
    return named_hub;
}

static void on_members_changed(void *owner, bool set_has_changed) {
    Hub *hub = owner;

    LIST_FOREACH(NamedHub, named_hub, &hub->named_hubs, node)
        named_hub_configure(named_hub);
    views_note_members(&hub->views, set_has_changed);
    hub->members_changed(hub);
}

static void on_lists_changed(void *hub, HubMember *member, unsigned lists, Slice user) {
    views_note_changed_lists(&((Hub *)hub)->views, member, lists, user);
}

static void make_room(LargeMessages *large_messages) {
    hub_drop_slow_client(CONTAINER_OF(large_messages, Hub, member_table.large_messages));
}

int hub_init(Hub *hub, const char *pool_dir, const char *state, const char *telemetry) {
    static const MemberTableOps ops = {on_members_changed, on_lists_changed};

    *hub = (Hub){.shared.max_message_size = 32 * MIB};
    list_init(&hub->named_hubs);
    list_init(&hub->sessions);
    list_init(&hub->behind);
    backlog_init(&hub->leftovers, NULL);

    int r = member_table_init(&hub->member_table, pool_dir, &hub->shared, &ops, hub)
                ?: views_init(&hub->views, &hub->member_table);
    if (r == 0)
        r = session_registry_new(&hub->shared, &hub->leftovers, state, &hub->registry)
                ?: recorder_init(&hub->recorder, telemetry);
    if (r < 0)
        return r;
    hub->member_table.large_messages.make_room = make_room;
    session_registry_set_replay_size(hub->registry, REPLAY_SIZE);
    return 0;
}

void hub_clear(Hub *hub) {
    if (!hub->named_hubs.next)
        return;
    if (hub->registry)
        hub_stop(hub);
    views_clear(&hub->views);
    member_table_clear(&hub->member_table);
    LIST_FOREACH(NamedHub, named_hub, &hub->named_hubs, node) {
        session_set_free(&named_hub->set);
        free(named_hub);
    }
    session_registry_free(&hub->registry);
    hub_configs_clear(&hub->configs);
    recorder_clear(&hub->recorder);
}

static SessionSet *find_session_set(void *hub, Slice name) {
    const NamedHub *named_hub = named_hub_get(hub, name);

    return named_hub ? named_hub->set : NULL;
}

static int adopt_session(void *hub, Session *session, SessionRecord *record) {
    return hub_session_restore(hub_find_named(hub, record->server), session, record);
}

void hub_load_sessions(Hub *hub) {
    static const SessionLoader loader = {find_session_set, adopt_session};

    session_registry_load(hub->registry, &loader, hub);
}

static bool shows_other_tools(const HubConfig *old, const HubConfig *new) {
    return old && new &&
           (old->search != new->search || !name_rules_equal(&old->tools, &new->tools));
}

/* An idle session passes for now, and is checked at its next request. */
static bool is_still_allowed(const HubSession *s) {
    const HubConfig *config = s->named_hub->config;
    Caller caller = session_caller(s->session);

    return config &&
           (hub_config_allows(config, &caller) ||
            (session_count_pending(s->session) == 0 && !session_is_listening(s->session)));
}

static void apply_to_session(HubSession *s, const HubConfig *old) {
    if (!is_still_allowed(s)) {
        hub_session_end(
            s, &(CloseReason){.message =
                                  s->named_hub->config
                                      ? "Connection closed: who may use the hub has changed (allow)"
                                      : "Connection closed: the hub was removed"});
    } else if (shows_other_tools(old, s->named_hub->config)) {
        LIST_FOREACH(ViewWatcher, w, &s->view->watchers, node)
            w->ops->lists_changed(w, LIST_BIT(LIST_TOOLS));
    }
}

int hub_configure(Hub *hub, json_object *hubs) {
    CLEANUP(hub_configs_clear) HubConfigs other = {0};
    int r = hub_configs_from_json(hubs, &other);

    for (size_t i = 0; r == 0 && i < other.count; i++)
        r = named_hub_get(hub, slice_of(other.all[i].name)) ? 0 : -ENOMEM;
    if (r < 0)
        return r;

    HubConfigs old = hub->configs;
    hub->configs = other;
    other = old;
    LIST_FOREACH(NamedHub, named_hub, &hub->named_hubs, node) {
        named_hub->config = hub_configs_find(&hub->configs, slice_of(named_hub->name));
        named_hub_configure(named_hub);
    }
    LIST_FOREACH(HubSession, s, &hub->sessions, node)
        apply_to_session(s, hub_configs_find(&old, slice_of(s->named_hub->name)));

    hub->member_table.generation++;
    views_note_members(&hub->views, true);
    pool_links_refresh(&hub->member_table.links);
    return 0;
}

void hub_stop(Hub *hub) {
    const CloseReason reason = {.message = "Connection closed: " RELAY_STOPPING};

    hub->stopping = hub->member_table.links.stopping = true;
    session_registry_stop(hub->registry);
    LIST_FOREACH(HubSession, s, &hub->sessions, node)
        if (session_is_stateless(s->session)) {
            hub_session_end(s, &reason);
            session_touch(s->session);
        } else
            session_suspend(s->session, &reason);
    session_registry_collect(hub->registry);
}

void hub_serve_page(Hub *hub, SessionPage *page, bool ends_them) {
    uint64_t after = page->after;

    LIST_FOREACH(HubSession, s, &hub->sessions, node) {
        PageVerdict verdict =
            s->serial > after ? session_page_look_at(page, s->session, s->serial) : PAGE_SKIPS_IT;

        if (verdict == PAGE_IS_FULL)
            return;
        if (verdict == PAGE_WANTS_IT && ends_them)
            hub_session_end(s, session_page_count_kill(page, s->session));
        else if (verdict == PAGE_WANTS_IT)
            view_describe_sessions(s->view,
                                   session_page_describe(page, s->session, s->named_hub->name, 0));
    }
}
