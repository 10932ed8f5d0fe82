/* What a hub calls its members' tools, resources and ids, and how it merges their lists. */
#include "hub/members/tagging.h"
#include "hub/views/merge.h"
#include "peers.h"

#define MEMBERS_MAX 4

static struct {
    MemberTable table;
    Views views;
    HubConfig hub;
    const HubConfig *config;
    View view;
    HubMember members[MEMBERS_MAX];
    MemberState states[MEMBERS_MAX], *by_index[MEMBERS_MAX];
    Buffer out, logged;
} w;

static int begin(void **state) {
    memset(&w, 0, sizeof w);
    list_init(&w.table.all);
    w.views.member_table = &w.table;
    w.hub.name = "all";
    w.config = &w.hub;
    w.view = (View){&w.views, &w.config, .states = w.by_index};
    log_capture(&w.logged);
    return 0;
}

static int end(void **state) {
    for (size_t i = 0; i < w.view.n_states; i++)
        for (ListKind kind = 0; kind < LIST_KINDS; kind++)
            listing_unref(&w.states[i].listings[kind]);
    listings_clear(&w.views.listings);
    log_capture(NULL);
    buffer_clear(&w.out);
    buffer_clear(&w.logged);
    return 0;
}

static Naming naming_of(const char *server, const char *prefix) {
    Naming n;

    naming_init(&n, server, prefix);
    return n;
}

static HubName exposed(const char *prefix, const char *own) {
    Naming n = naming_of("s", prefix);
    HubName name;

    naming_expose(&n, slice_of(own), &name);
    return name;
}

static void test_a_plain_name_gets_its_prefix_and_can_be_read_back(void **state) {
    Naming git = naming_of("git", "git");

    assert_string_equal(exposed("git", "log-all_2").text, "git__log-all_2");
    assert_string_equal(exposed("", "log").text, "log");
    assert_slice(naming_strip(&git, SLICE("git__a__b")), "a__b");
    assert_null(naming_strip(&git, SLICE("github__log")).data);
    assert_false(name_may_be_hashed(SLICE("git__log")));
}

static void test_any_other_name_gets_a_hash_that_keeps_it_apart(void **state) {
    char fits[HUB_NAME_MAX - 2] = {0}, too_long[HUB_NAME_MAX - 1] = {0};

    memset(fits, 'x', sizeof fits - 1);
    memset(too_long, 'x', sizeof too_long - 1);
    assert_int_equal(strlen(exposed("p", fits).text), HUB_NAME_MAX);

    const char *owns[] = {"a.b", "a/b", "a b", "a\xc3\xa9", "", too_long};
    for (size_t i = 0; i < ELEMENTSOF(owns); i++) {
        HubName name = exposed("p", owns[i]);

        assert_true(name_may_be_hashed(slice_of(name.text)));
        assert_in_range(strlen(name.text), 1, 60);
        assert_int_equal(strspn(name.text, "abcdefpx0123456789_"), strlen(name.text));
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(name.text, exposed("p", owns[j]).text);
    }
}

/* Clients store permissions by these names, so no release may change them. */
static void test_hashed_names_and_tags_stay_the_same(void **state) {
    assert_string_equal(exposed("p", "a.b").text, "p__a_b_af68c975");
    assert_string_equal(naming_of("my.server", "p").tag, "my-server-d02a8992");
}

static void test_a_tag_ends_at_its_first_separator(void **state) {
    static const char *const servers[] = {"git", "a__b", "a_", "a_b", "a.b", "a b"};

    for (size_t i = 0; i < ELEMENTSOF(servers); i++) {
        Naming n = naming_of(servers[i], "p");

        buffer_reset(&w.out);
        buffer_printf(&w.out, "%s___rest__", n.tag);

        Slice text = buffer_slice(&w.out);
        assert_slice(tag_take(&text), n.tag);
        assert_slice(text, "_rest__");
        for (size_t j = 0; j < i; j++)
            assert_string_not_equal(n.tag, naming_of(servers[j], "p").tag);
    }
}

static void expect_tagged(const char *message, const char *expected) {
    Naming n = naming_of("git", "git");
    CLEANUP(blob_unref) Blob *copy = NULL;
    Rope marked;

    assert_true(tagging_mark_message(&n, message_of(message), URI_TAGGED, &copy, &marked));
    rope_write(&w.out, &marked);
    expect_part(&w.out, expected);
}

static void expect_untagged(TagKind kind, const char *tagged, const char *own) {
    AUTO_FREE char *value = with_double_quotes(tagged);
    CLEANUP(untagged_clear) Untagged u = {0};

    assert_int_equal(untag(kind, slice_of(value), &u), own != NULL);
    if (!own)
        return;
    assert_string_equal(u.tag, "git");
    expect_lines(&u.value, own);
}

static void test_a_tagged_uri_leads_back_to_its_member(void **state) {
    static const char *const uris[][2] = {
        {"'file:///a'", "'file://git__/a'"},
        {"'urn:x__y'", "'urn:git__x__y'"},
        {"'skill://name/SKILL.md'", "'skill://git__/name/SKILL.md'"},
        {"'x://~/a'", "'x://git__~/~/a'"},
        {"'https://example.org/git__a'"},
        {"'data:,git__a'"},
    };

    for (size_t i = 0; i < ELEMENTSOF(uris); i++) {
        AUTO_BUFFER Buffer reply = {0};

        buffer_printf(&reply, "{'jsonrpc':'2.0','id':1,'result':{'contents':[{'uri':%s}]}}",
                      uris[i][0]);
        expect_tagged(reply.data, uris[i][1] ?: uris[i][0]);
        expect_untagged(TAG_URI, uris[i][1] ?: uris[i][0], uris[i][1] ? uris[i][0] : NULL);
    }
}

static void test_an_id_keeps_its_type(void **state) {
    expect_tagged("{'jsonrpc':'2.0','id':7,'method':'roots/list'}", "'id':'git__n7'");
    expect_tagged("{'jsonrpc':'2.0','id':'7','method':'roots/list'}", "'id':'git__s7'");
    expect_untagged(TAG_ID, "'git__n7'", "7");
    expect_untagged(TAG_ID, "'git__s7'", "'7'");
    expect_untagged(TAG_ID, "'git__n7,\\'method\\':1'", NULL);
    expect_untagged(TAG_ID, "7", NULL);
}

static void test_a_tools_own_data_is_not_tagged(void **state) {
    expect_tagged("{'jsonrpc':'2.0','id':1,'result':{'structuredContent':{'uri':'file:///a'}}}",
                  "{'uri':'file:///a'}");
}

static MemberState *add_member(const char *name, const char *prefix, ListKind kind,
                               const char *items) {
    size_t i = w.view.n_states++;
    AUTO_FREE char *json = with_double_quotes(items);

    w.members[i] =
        (HubMember){.index = i, .entry.name = (char *)name, .naming = naming_of(name, prefix)};
    list_init(&w.members[i].node);
    list_append(&w.table.all, &w.members[i].node);
    w.states[i] = (MemberState){&w.view, &w.members[i], .is_included = true};
    w.states[i].listings[kind] =
        listing_get(&w.views.listings, &w.members[i], kind, slice_of(json));
    return w.by_index[i] = &w.states[i];
}

static void expect_merged(ListKind kind, const char *expected) {
    merge_write(&(JsonWriter){&w.out}, &w.view, kind);
    expect_lines(&w.out, expected);
}

static MemberState *owner_of(const char *tool, bool expects_clash) {
    const ListingItem *item;
    bool clashes;
    MemberState *owner = merge_find(&w.view, LIST_TOOLS, slice_of(tool), &item, &clashes);

    assert_int_equal(clashes, expects_clash);
    return owner;
}

static void test_lists_are_joined_in_order_without_repeats_or_bad_items(void **state) {
    add_member("a", "a", LIST_TOOLS, "{'name':'z','n':1},{'name':'y'},{'name':'z','n':2}");
    add_member("b", "b", LIST_TOOLS, "{'name':7},{},{'name':'x','name':'y'},{'name':'z'}");
    expect_merged(LIST_TOOLS, "{'name':'a__z','n':1},{'name':'a__y'},{'name':'b__z'}");
    assert_ptr_equal(owner_of("b__z", false), &w.states[1]);
    assert_null(owner_of("b__y", false));
}

static void test_a_member_without_a_prefix_cannot_take_anothers_name(void **state) {
    add_member("bare", "", LIST_TOOLS, "{'name':'git__log','from':'bare'},{'name':'own'}");
    add_member("git", "git", LIST_TOOLS, "{'name':'log'}");
    expect_merged(LIST_TOOLS, "{'name':'own'},{'name':'git__log'}");
    assert_ptr_equal(owner_of("git__log", false), &w.states[1]);
    expect_part(&w.logged, "'git__log' of bare is left out");
}

static void test_a_name_that_two_claim_equally_is_nobodys(void **state) {
    add_member("a", "", LIST_TOOLS, "{'name':'t'},{'name':'u'}");

    MemberState *b = add_member("b", "", LIST_TOOLS, "{'name':'t'}");
    expect_merged(LIST_TOOLS, "{'name':'u'}");
    assert_null(owner_of("t", true));

    /* A member that is closed to the caller is no rival. */
    b->is_included = false;
    expect_merged(LIST_TOOLS, "{'name':'t'},{'name':'u'}");
}

static void test_equal_uris_of_two_members_stay_apart(void **state) {
    add_member("a", "a", LIST_RESOURCES, "{'uri':'file:///x'},{'uri':'not a URI'}");
    add_member("b", "b", LIST_RESOURCES, "{'uri':'file:///x'}");
    expect_merged(LIST_RESOURCES, "{'uri':'file://a__/x'},{'uri':'file://b__/x'}");
}

static void test_the_hubs_rules_hold_in_its_list_and_its_search(void **state) {
    add_member("a", "a", LIST_TOOLS, "{'name':'send_mail'},{'name':'delete_mail'}");
    add_member("b", "b", LIST_TOOLS, "{'name':'read_mail'}");
    assert_int_equal(listing_index(w.states[1].listings[LIST_TOOLS]), 0);
    w.states[1].is_included = false;
    w.hub.tools.deny = (char *[]){"*__delete_*", NULL};

    expect_merged(LIST_TOOLS, "{'name':'a__send_mail'}");
    assert_int_equal(merge_search(&(JsonWriter){&w.out}, &w.view, SLICE("mail"), 5), 0);
    expect_lines(&w.out, "{'name':'a__send_mail'}");
}

static void test_equal_lists_are_stored_once(void **state) {
    MemberState *a = add_member("a", "a", LIST_TOOLS, "{'name':'t'}");
    MemberState *b = add_member("b", "b", LIST_TOOLS, "{'name':'t'}");
    CLEANUP(listing_unref)
    Listing *again =
        listing_get(&w.views.listings, a->member, LIST_TOOLS, SLICE("{\"name\":\"t\"}"));

    assert_ptr_equal(again, a->listings[LIST_TOOLS]);
    assert_ptr_not_equal(again, b->listings[LIST_TOOLS]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_a_plain_name_gets_its_prefix_and_can_be_read_back),
        TEST(test_any_other_name_gets_a_hash_that_keeps_it_apart),
        TEST(test_hashed_names_and_tags_stay_the_same),
        TEST(test_a_tag_ends_at_its_first_separator),
        TEST(test_a_tagged_uri_leads_back_to_its_member),
        TEST(test_an_id_keeps_its_type),
        TEST(test_a_tools_own_data_is_not_tagged),
        TEST(test_lists_are_joined_in_order_without_repeats_or_bad_items),
        TEST(test_a_member_without_a_prefix_cannot_take_anothers_name),
        TEST(test_a_name_that_two_claim_equally_is_nobodys),
        TEST(test_equal_uris_of_two_members_stay_apart),
        TEST(test_the_hubs_rules_hold_in_its_list_and_its_search),
        TEST(test_equal_lists_are_stored_once),
    };

    return cmocka_run_group_tests(tests, start_clock, stop_clock);
}
