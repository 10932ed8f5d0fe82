/* Creates views, and keeps them in sync with the members, the caller and the hub's settings. */
#pragma once

#include "hub/views/view.h"

/* views_clear() must be called even after a failure, and after all session views are released. */
int views_init(Views *views, MemberTable *member_table);
void views_clear(Views *views);

/* For MemberTableOps. Also called, with `members_changed`, when the hubs' settings have changed. */
void views_note_members(Views *views, bool members_changed);
void views_note_changed_lists(Views *views, HubMember *member, unsigned lists, Slice user);

/* Returns true if a pool may be about to name more members. Waiting views are then woken again. */
bool views_await_catalogs(Views *views);

/*
 * Creates a session's view. It has no caller yet, and a default handshake for clients that send
 * none. Returns NULL if out of memory.
 */
View *view_new(Views *views, const HubConfig *const *config);

/*
 * For a request with no session: returns a reference to the view shared by all requests with the
 * same user, claims, headers and capabilities. `capabilities` is absent before 2026-07-28. Returns
 * NULL if out of memory.
 */
View *view_get_shared(Views *views, const HubConfig *const *config, const Caller *caller,
                      Slice capabilities);

/* Releases either kind of view. With `ends_sessions`, its sessions on the members are ended. */
void view_release(View **view, bool ends_sessions);

/* Call for each request. Without `has_headers`, the headers that were sent last still apply. */
int view_note_caller(View *v, const Caller *caller, bool has_headers);

/* Catches up with members that have come or gone, before the view's turn in the background. */
void view_update_members(View *v);

void view_set_listening(View *v, bool is_listening);

/* For a restored session: assumes that it has a session on each of `servers`, and every list. */
void view_restore(View *v, char *const *servers);

/* Returns true if the member is in the hub, and available to this caller. */
bool hub_offers_member(const HubConfig *hub, const HubMember *member, const Caller *caller);

/* Has the user's clients ask for their lists again, which brings the new claims. */
void views_note_switches(Views *views, Slice user);
