#include "portal/sign/sign-in.h"

#include "base/log.h"
#include "job/db.h"
#include "portal/http/browser.h"
#include "portal/publish/publish.h"
#include "portal/sign/provider.h"
#include "portal/store/passwords.h"
#include "portal/store/people.h"
#include "portal/store/plan.h"
#include "portal/store/tickets.h"

static void show_form(Visit *v, int status, const char *place) {
    json_put_string(v->data, "next", place);
    json_put_bool(v->data, "isNarrow", true);
    json_put_bool(v->data, "hasProvider", plan.oidc);
    json_put_bool(v->data, "hasPasswords", !plan.oidc || people_have_passwords());
    visit_page(v, status, "sign-in", "Sign in");
}

void sign_in_ask(Visit *v) {
    const char *place = v->is_post ? "/" : browser_place(v);

    if (plan.oidc && !people_have_passwords() && !v->is_post)
        provider_begin(v, place);
    else
        show_form(v, v->is_post ? 403 : 200, place);
}

void sign_in_show(Visit *v) {
    show_form(v, 200, "/");
}

void sign_in_at_provider(Visit *v) {
    if (plan.oidc)
        provider_begin(v, visit_query(v, "next"));
    else
        browser_go(v, "/");
}

/* Gives 0 if it is right, and otherwise a status, with the fault in the page's data. */
static int try_password(Visit *v, const char *name, const char *field, const char *if_wrong) {
    Guess guess = {name, visit_secret_field(v, field),
                   scratch_take(slice_dup(v->head.remote_address)), browser_known_as(v, name)};
    json_object *person = person_find(name);
    GuessResult result = password_try(&guess, json_get_string(person, "password"));

    if (result == GUESS_RIGHT)
        return 0;
    /* What is typed as a name may well be a password. */
    log_warning("%s for %s, from %s",
                result == GUESS_WRONG ? "a wrong password" : "too many guesses",
                person ? name : "an unknown name", guess.address);
    json_put_string(
        v->data, "guessFault",
        result == GUESS_WRONG
            ? if_wrong
            : scratch_printf("There have been too many wrong tries. Wait up to %d minutes.",
                             GUESS_WINDOW_MINUTES));
    if (result == GUESS_NOT_TRIED)
        buffer_printf(&v->headers, "Retry-After: %d\r\n", GUESS_WINDOW_MINUTES * 60);
    return result == GUESS_WRONG ? 403 : 429;
}

static void welcome(Visit *v, const char *name, const char *place) {
    db_begin();
    person_note_sign_in(name);
    browser_remember(v, name);
    browser_sign_in(v, name);
    db_commit();
    browser_go(v, place);
}

void sign_in_take(Visit *v) {
    const char *name = scratch_take(slice_dup(slice_trim(slice_of(visit_field(v, "username")))));
    int status = try_password(v, name, "password", "The name or the password is wrong.");

    json_put_string(v->data, "username", name);
    if (status == 0)
        welcome(v, name, visit_field(v, "next"));
    else
        show_form(v, status, visit_field(v, "next"));
}

void sign_out_show(Visit *v) {
    json_put_bool(v->data, "isNarrow", true);
    visit_page(v, 200, "sign-out", "Sign out");
}

void sign_out_take(Visit *v) {
    browser_sign_out(v);
    browser_go(v, "/sign/in?done=out");
}

/* Looking at it does not use it up, since mail programs open links. */
static const char *find_invited(Visit *v) {
    const char *name =
        json_get_bytes(ticket_find(TICKET_INVITATION, visit_query(v, "key")), "owner").data;

    if (!name)
        visit_refuse(
            v, 404, "This invitation is over",
            "It has been used, or has expired. Sign in, or ask an administrator for a new one.");
    return name;
}

static void show_invitation(Visit *v, int status, const char *name) {
    json_put_string(v->data, "username", name);
    json_put_string(v->data, "key", visit_query(v, "key"));
    json_put_bool(v->data, "isNarrow", true);
    visit_page(v, status, "invitation", "Choose your password");
}

void invitation_show(Visit *v) {
    const char *name = find_invited(v);

    if (name)
        show_invitation(v, 200, name);
}

/* Gives its hash, or NULL with the fault in the page's data. */
static const char *take_new_password(Visit *v, const char *name) {
    const char *password = visit_secret_field(v, "password"),
               *fault = password_fault(password, name);

    json_put_string(v->data, "passwordFault", fault);
    return fault ? NULL : password_hash(password);
}

void invitation_take(Visit *v) {
    const char *name = find_invited(v), *hash = name ? take_new_password(v, name) : NULL;

    if (!hash) {
        if (name)
            show_invitation(v, 400, name);
        return;
    }

    /* It may have been used while the password was hashed. */
    db_begin();
    if ((name = find_invited(v)))
        person_set_password(name, hash);
    db_commit();
    publish_logins();
    if (name)
        welcome(v, name, "/?done=welcome");
}

void password_show(Visit *v) {
    visit_page(v, 200, "password", "Your password");
}

void password_take(Visit *v) {
    int status = try_password(v, browser_user(v), "current", "This is not your password.");
    const char *hash = status == 0 ? take_new_password(v, browser_user(v)) : NULL;

    if (!hash) {
        visit_page(v, status ?: 400, "password", "Your password");
        return;
    }
    person_set_password(browser_user(v), hash);
    welcome(v, browser_user(v), "/account/password?done=password");
}
