#include "pool/service/host-store.h"

#include <errno.h>
#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/path.h"

#define DIR "hosts"
#define FORMAT 1
#define SAVE_DELAY (60 * SECOND)

static void write_path(Buffer *out, const Server *server) {
    Digest digest = digest_of(slice_of(server->config.name));

    buffer_printf(out, "%s/" DIR "/%.24s.json", server->pool->state_dir,
                  digest_format(&digest, &(DigestText){0}).data);
}

static void put_record(const HostRecord *record, json_object *out) {
    const HostReport *r = &record->report;
    IpText text;

    jtree_put_bytes(out, "name", slice_of(r->name));
    jtree_put_bytes(out, "address", slice_of(ip_address_format(&r->to.address, &text)));
    jtree_put_int(out, "port", r->to.port);
    jtree_put_bytes(out, "verdict", slice_of(host_verdict_names[r->verdict]));
    jtree_put_int(out, "attempts", record->attempts);
    jtree_put_int(out, "last", record->last);
}

static void on_save(Alarm *alarm) {
    const HostStore *store = CONTAINER_OF(alarm, HostStore, save);
    Server *server = store->server;
    const List *records = &server->hosts.records;

    if (!server->pool->state_dir || server->unlisted || store->is_foreign)
        return;

    AUTO_FREE char *dir = path_join(server->pool->state_dir, DIR);
    AUTO_JTREE json_object *all = json_object_new_object();
    AUTO_BUFFER Buffer path = {0}, text = {0};
    jtree_put_int(all, "format", FORMAT);
    jtree_put_bytes(all, "server", slice_of(server->config.name));
    jtree_put_int(all, "dropped", server->hosts.n_dropped);

    json_object *hosts = jtree_add_array(all, "hosts");
    for (const List *node = records->prev; node != records; node = node->prev)
        put_record(CONTAINER_OF(node, HostRecord, node), jtree_add_object(hosts, NULL));
    jtree_write(&text, all);
    write_path(&path, server);

    int r = !dir || !hosts || path.failed || text.failed
                ? -ENOMEM
                : path_make_dirs(dir) ?: path_replace_file(path.data, buffer_slice(&text));
    if (r < 0)
        server_warn(server, "the hosts that it has tried cannot be stored: %s", strerror(-r));
}

int host_store_init(HostStore *store, Server *server) {
    *store = (HostStore){server};
    return alarm_init(&store->save, on_save);
}

static void take_record(HostLog *log, json_object *stored) {
    HostReport r = {.to.port = (uint16_t)jtree_get_int(stored, "port")};

    while (r.verdict < HOST_VERDICTS &&
           !slice_is(jtree_get_bytes(stored, "verdict"), host_verdict_names[r.verdict]))
        r.verdict++;
    snprintf(r.name, sizeof r.name, "%s", jtree_get_string(stored, "name"));

    HostRecord *record = r.verdict < HOST_VERDICTS &&
                                 ip_address_parse(jtree_get_bytes(stored, "address"), &r.to.address)
                             ? host_log_touch(log, &r)
                             : NULL;
    if (record) {
        record->attempts = jtree_get_int(stored, "attempts");
        record->last = (time_t)jtree_get_int(stored, "last");
    }
}

void host_store_load(HostStore *store) {
    Server *server = store->server;
    AUTO_JTREE json_object *all = NULL;
    AUTO_BUFFER Buffer path = {0};

    if (!server->pool->state_dir)
        return;
    write_path(&path, server);

    int r = jtree_read_file(buffer_string(&path), &all);
    store->is_foreign = jtree_get_int(all, "format") > FORMAT;
    if (r != -ENOENT && jtree_get_int(all, "format") != FORMAT)
        server_warn(server, "%s is damaged, or from a later release", buffer_string(&path));
    if (jtree_get_int(all, "format") != FORMAT)
        return;
    JTREE_FOREACH(stored, jtree_member(all, "hosts", json_type_array))
        take_record(&server->hosts, stored);
    server->hosts.n_dropped += jtree_get_int(all, "dropped");
}

void host_store_note_change(HostStore *store) {
    if (!store->save.set)
        alarm_set(&store->save, SAVE_DELAY);
}

void host_store_clear(HostStore *store) {
    if (store->save.set)
        on_save(&store->save);
    alarm_clear(&store->save);
}
