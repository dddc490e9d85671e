/* WiredTiger with its log, and one row-store B-tree. An error ends the process, so nothing is freed
 * on the way out. */

#include <stdio.h>
#include <wiredtiger.h>

#include "shim.h"

#define TABLE "file:data.wt"

/* A store is a WT_CONNECTION, and a session is the one WT_CURSOR of a WT_SESSION. */

static int translate(int code) {
    return code == WT_NOTFOUND ? SHIM_ABSENT : code == WT_ROLLBACK ? SHIM_RETRY : code;
}

static void set_key(WT_CURSOR *cursor, struct bytes key) {
    WT_ITEM item = {.data = key.data, .size = key.len};
    cursor->set_key(cursor, &item);
}

static int take_value(WT_CURSOR *cursor, struct bytes *value) {
    WT_ITEM item;
    TRY(cursor->get_value(cursor, &item));
    *value = (struct bytes){item.data, item.size};
    return 0;
}

static int take_entry(WT_CURSOR *cursor, struct bytes *key, struct bytes *value) {
    WT_ITEM item;
    TRY(cursor->get_key(cursor, &item));
    *key = (struct bytes){item.data, item.size};
    return take_value(cursor, value);
}

static const char *version(void) {
    static char text[40];
    int major, minor, patch;
    wiredtiger_version(&major, &minor, &patch);
    snprintf(text, sizeof text, "%d.%d.%d", major, minor, patch);
    return text;
}

static int open_store(const char *dir, size_t cache, bool synced, bool read_only, void **result) {
    WT_CONNECTION *connection;
    WT_SESSION *session;
    char config[256] = "readonly=true";
    if (!read_only)
        snprintf(config, sizeof config,
                 "create,cache_size=%zuMB,log=(enabled=true),transaction_sync=(enabled=true,method=%s)",
                 cache >> 20, synced ? "fsync" : "none");
    TRY(wiredtiger_open(dir, NULL, config, &connection));
    *result = connection;
    if (read_only)
        return 0;
    TRY(connection->open_session(connection, NULL, NULL, &session));
    TRY(session->create(session, TABLE, "key_format=u,value_format=u"));
    return session->close(session, NULL);
}

static int checkpoint(void *store) {
    WT_CONNECTION *connection = store;
    WT_SESSION *session;
    TRY(connection->open_session(connection, NULL, NULL, &session));
    TRY(session->checkpoint(session, NULL));
    return session->close(session, NULL);
}

static int close_store(void *store) {
    WT_CONNECTION *connection = store;
    return connection->close(connection, NULL);
}

static int attach(void *store, void **result) {
    WT_CONNECTION *connection = store;
    WT_SESSION *session;
    WT_CURSOR *cursor;
    TRY(connection->open_session(connection, NULL, NULL, &session));
    TRY(session->open_cursor(session, TABLE, NULL, NULL, &cursor));
    *result = cursor;
    return 0;
}

static void detach(void *raw) {
    WT_SESSION *session = ((WT_CURSOR *)raw)->session;
    session->close(session, NULL);
}

static int rest(void *raw) {
    WT_CURSOR *cursor = raw;
    return cursor->reset(cursor);
}

static int get(void *raw, struct bytes key, struct bytes *value) {
    WT_CURSOR *cursor = raw;
    set_key(cursor, key);
    TRY(cursor->search(cursor));
    return take_value(cursor, value);
}

static int seek(void *raw, struct bytes *key, struct bytes *value) {
    WT_CURSOR *cursor = raw;
    int side;
    set_key(cursor, *key);
    TRY(cursor->search_near(cursor, &side));
    if (side < 0)
        TRY(cursor->next(cursor));
    return take_entry(cursor, key, value);
}

static int step(void *raw, bool forwards, bool far, struct bytes *key, struct bytes *value) {
    WT_CURSOR *cursor = raw;
    (void)far;
    TRY(forwards ? cursor->next(cursor) : cursor->prev(cursor));
    return take_entry(cursor, key, value);
}

static int begin(void *raw, bool appends) {
    WT_SESSION *session = ((WT_CURSOR *)raw)->session;
    (void)appends;
    return session->begin_transaction(session, NULL);
}

static int commit(void *raw) {
    WT_SESSION *session = ((WT_CURSOR *)raw)->session;
    return session->commit_transaction(session, NULL);
}

static int put(void *raw, struct bytes key, struct bytes value) {
    WT_CURSOR *cursor = raw;
    WT_ITEM item = {.data = value.data, .size = value.len};
    set_key(cursor, key);
    cursor->set_value(cursor, &item);
    return translate(cursor->insert(cursor));
}

static int remove_key(void *raw, struct bytes key) {
    WT_CURSOR *cursor = raw;
    set_key(cursor, key);
    return translate(cursor->remove(cursor));
}

static int remove_between(void *raw, struct bytes start, struct bytes end) {
    WT_CURSOR *first = raw, *last;
    WT_SESSION *session = first->session;
    TRY(session->open_cursor(session, TABLE, NULL, NULL, &last));
    set_key(first, start);
    set_key(last, end);
    TRY(session->truncate(session, NULL, first, last, NULL));
    return last->close(last);
}

static int compact(void *raw) {
    WT_SESSION *session = ((WT_CURSOR *)raw)->session;
    return session->compact(session, TABLE, NULL);
}

const struct shim wiredtiger_shim = {
    version, wiredtiger_strerror, open_store, checkpoint, close_store, attach, detach, rest, get,
    seek,    step,                begin,      commit,     put,         remove_key,     remove_between,
    compact,
};
