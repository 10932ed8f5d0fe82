/*
 * What the portal reads of a stranger's request. The input's first line is a form, which has a
 * registered redirection URI as "a" and a given one as "b". The second is put into a page.
 */
#include <curl/curl.h>
#include <fnmatch.h>

#include "fuzz.h"
#include "lib/base/text.h"
#include "lib/html/template.h"
#include "lib/http-client/easy.h"
#include "lib/http/form.h"
#include "lib/http/redirect.h"

static void check_redirection(const char *registered, const char *given) {
    AUTO_BUFFER Buffer first = {0}, second = {0};

    if (!redirect_uri_matches(registered, given))
        return;
    assert(text_is_printable(slice_of(given)) && !strpbrk(given, " #\\"));
    assert(strncasecmp(given, "javascript:", 11) != 0 && strncasecmp(given, "data:", 5) != 0);
    assert(strcmp(registered, given) == 0 || redirect_uri_is_loopback(given));
    redirect_uri_write_destination(&first, registered);
    redirect_uri_write_destination(&second, given);
    assert(same_bytes(&first, &second));

    /* Another reader of URLs finds no user in it, behind which the true host could hide. */
    CURLU *url = curl_url();
    char *user = NULL;
    if (strncmp(given, "http", 4) == 0 && strchr("s:", given[4]) &&
        first.data[first.size - 1] != '/' &&
        curl_url_set(url, CURLUPART_URL, given, 0) == CURLUE_OK)
        assert(curl_url_get(url, CURLUPART_USER, &user, 0) == CURLUE_NO_USER);
    curl_url_cleanup(url);
}

static void check_place(const char *cursor) {
    AUTO_BUFFER Buffer reference = {0};

    buffer_printf(&reference, "/portal%s", cursor);

    AUTO_FREE char *url = target_resolve("https://relay.example/", reference.data);
    assert(!redirect_is_own_path(cursor) || !url ||
           strncmp(url, "https://relay.example/portal/", 29) == 0);
}

static void check_page(Slice text) {
    AUTO_JTREE json_object *data = json_object_new_object();
    AUTO_BUFFER Buffer page = {0}, time = {0};

    jtree_put_bytes(data, "a", text);
    template_write(&page, "{{a}}{{%a}}{{!a}}{{#a}}{{.}}{{/a}}", data, NULL, NULL);
    assert(!strpbrk(buffer_string(&page), "<>\"'") && strlen(buffer_string(&page)) == page.size);

    /* A time has markup of its own, and nothing of the input's but a number. */
    template_write(&time, "{{@a}}", data, NULL, NULL);
    assert(time.size == 0 || fnmatch("<time datetime=\"+([-0-9T:])Z\">+([-0-9: ])UTC</time>",
                                     buffer_string(&time), FNM_EXTMATCH) == 0);
}

static void fuzz(Slice input) {
    Slice form;

    slice_split(&input, '\n', &form);
    check_page(input);

    AUTO_FREE char *registered = form_get(form, "a"), *given = form_get(form, "b");
    assert(!given || form_has(form, "b"));
    check_redirection(registered ?: "", given ?: registered ?: "");
    check_place(given ?: "");
}
