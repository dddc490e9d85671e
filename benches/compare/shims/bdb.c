/* Berkeley DB's transactional data store, private to one process. An error ends that process,
 * so nothing is freed on the way out. */

#include <db.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shim.h"

enum { LONGEST_VALUE = 8192, BULK = 64 << 10, MOST_LOCKS = 1000000 };

struct store {
    DB_ENV *env; /* NULL if read-only */
    DB *db;
};

struct session {
    struct store *store;
    DB_TXN *txn;
    DBC *cursor;
    /* Entries fetched ahead, and the place of the next, or NULL. */
    DBT bulk;
    void *ahead;
    char value[LONGEST_VALUE];
};

static int translate(int code) {
    return code == DB_NOTFOUND ? SHIM_ABSENT : code == DB_LOCK_DEADLOCK ? SHIM_RETRY : code;
}

static DBT lend(struct bytes bytes) {
    return (DBT){.data = (void *)bytes.data, .size = bytes.len};
}

static struct bytes borrow(DBT item) {
    return (struct bytes){item.data, item.size};
}

static const char *version(void) {
    static char text[40];
    int major, minor, patch;
    db_version(&major, &minor, &patch);
    snprintf(text, sizeof text, "%d.%d.%d", major, minor, patch);
    return text;
}

static const char *describe(int error) {
    return db_strerror(error);
}

static int open_environment(const char *dir, size_t cache, bool synced, DB_ENV **result) {
    TRY(db_env_create(result, 0));
    DB_ENV *env = *result;
    TRY(env->set_cachesize(env, cache >> 30, cache & ((1 << 30) - 1), 1));
    TRY(env->set_lk_detect(env, DB_LOCK_DEFAULT));
    TRY(env->set_lk_max_locks(env, MOST_LOCKS));
    TRY(env->set_lk_max_objects(env, MOST_LOCKS));
    TRY(env->set_lk_tablesize(env, 32771));
    TRY(env->set_lg_bsize(env, 2 << 20));
    TRY(env->log_set_config(env, DB_LOG_AUTO_REMOVE, 1));
    if (synced) {
        /* A sync then has no new blocks to record. */
        TRY(env->log_set_config(env, DB_LOG_ZERO, 1));
    } else {
        /* Each full log file is synced, even in this mode. */
        TRY(env->set_lg_max(env, 256 << 20));
        TRY(env->set_flags(env, DB_TXN_WRITE_NOSYNC, 1));
    }
    int parts = DB_INIT_MPOOL | DB_INIT_TXN | DB_INIT_LOG | DB_INIT_LOCK;
    return env->open(env, dir, parts | DB_CREATE | DB_PRIVATE | DB_THREAD, 0644);
}

static int open_store(const char *dir, size_t cache, bool synced, bool read_only, void **result) {
    struct store *store = *result = calloc(1, sizeof *store);
    if (!store)
        return ENOMEM;
    if (!read_only)
        TRY(open_environment(dir, cache, synced, &store->env));
    TRY(db_create(&store->db, store->env, 0));
    char path[4096];
    snprintf(path, sizeof path, "%s/data.db", read_only ? dir : ".");
    int flags = read_only ? DB_RDONLY : DB_CREATE | DB_AUTO_COMMIT | DB_THREAD;
    return store->db->open(store->db, NULL, path, NULL, DB_BTREE, flags, 0644);
}

static int checkpoint(void *raw) {
    DB_ENV *env = ((struct store *)raw)->env;
    return env ? env->txn_checkpoint(env, 0, 0, 0) : 0;
}

static int close_store(void *raw) {
    struct store *store = raw;
    TRY(checkpoint(store));
    TRY(store->db->close(store->db, 0));
    if (store->env)
        TRY(store->env->close(store->env, 0));
    free(store);
    return 0;
}

static int attach(void *store, void **result) {
    struct session *session = *result = calloc(1, sizeof *session);
    void *bulk = malloc(BULK);
    if (!session || !bulk)
        return ENOMEM;
    session->store = store;
    session->bulk = (DBT){.data = bulk, .ulen = BULK, .flags = DB_DBT_USERMEM};
    return 0;
}

static int rest(void *raw) {
    struct session *session = raw;
    DBC *cursor = session->cursor;
    session->cursor = NULL;
    session->ahead = NULL;
    return cursor ? cursor->close(cursor) : 0;
}

static void detach(void *raw) {
    struct session *session = raw;
    rest(session);
    free(session->bulk.data);
    free(session);
}

static int get(void *raw, struct bytes key, struct bytes *value) {
    struct session *session = raw;
    DB *db = session->store->db;
    DBT wanted = lend(key), found = {.data = session->value, .ulen = LONGEST_VALUE, .flags = DB_DBT_USERMEM};
    TRY(db->get(db, NULL, &wanted, &found, 0));
    *value = borrow(found);
    return 0;
}

static int fetch(struct session *session, DBT *key, DBT *value, int operation) {
    DB *db = session->store->db;
    if (!session->cursor)
        TRY(db->cursor(db, NULL, &session->cursor, 0));
    return session->cursor->get(session->cursor, key, value, operation);
}

static int move(struct session *session, int operation, struct bytes *key, struct bytes *value) {
    DBT at = lend(*key), found = {0};
    TRY(fetch(session, &at, &found, operation));
    *key = borrow(at);
    *value = borrow(found);
    return 0;
}

static int seek(void *session, struct bytes *key, struct bytes *value) {
    return move(session, DB_SET_RANGE, key, value);
}

static int step(void *raw, bool forwards, bool far, struct bytes *key, struct bytes *value) {
    struct session *session = raw;
    if (!forwards || !far)
        return move(session, forwards ? DB_NEXT : DB_PREV, key, value);
    for (;;) {
        DBT at = {0}, found = {0};
        if (session->ahead)
            DB_MULTIPLE_KEY_NEXT(session->ahead, &session->bulk, at.data, at.size, found.data, found.size);
        if (session->ahead) {
            *key = borrow(at);
            *value = borrow(found);
            return 0;
        }
        TRY(fetch(session, &at, &session->bulk, DB_NEXT | DB_MULTIPLE_KEY));
        DB_MULTIPLE_INIT(session->ahead, &session->bulk);
    }
}

static int begin(void *raw, bool appends) {
    struct session *session = raw;
    DB_ENV *env = session->store->env;
    DB *db = session->store->db;
    /* Not DB_TXN_BULK, which syncs the new pages at each commit. */
    TRY(env->txn_begin(env, NULL, &session->txn, 0));
    return db->cursor(db, session->txn, &session->cursor, appends ? DB_CURSOR_BULK : 0);
}

static int commit(void *raw) {
    struct session *session = raw;
    DB_TXN *txn = session->txn;
    session->txn = NULL;
    TRY(rest(session));
    return txn->commit(txn, 0);
}

static int put(void *raw, struct bytes key, struct bytes value) {
    struct session *session = raw;
    DB *db = session->store->db;
    DBT at = lend(key), data = lend(value);
    if (session->txn)
        return translate(session->cursor->put(session->cursor, &at, &data, DB_KEYLAST));
    return translate(db->put(db, NULL, &at, &data, 0));
}

static int remove_key(void *raw, struct bytes key) {
    struct session *session = raw;
    DBT at = lend(key);
    return translate(session->store->db->del(session->store->db, session->txn, &at, 0));
}

static int remove_between(void *raw, struct bytes start, struct bytes end) {
    struct session *session = raw;
    struct bytes key = start, value;
    TRY(seek(session, &key, &value));
    while (memcmp(key.data, end.data, key.len < end.len ? key.len : end.len) < 0) {
        TRY(session->cursor->del(session->cursor, 0));
        TRY(move(session, DB_NEXT, &key, &value));
    }
    return 0;
}

static int compact(void *raw) {
    struct store *store = ((struct session *)raw)->store;
    TRY(store->db->compact(store->db, NULL, NULL, NULL, NULL, DB_FREE_SPACE, NULL));
    return checkpoint(store);
}

const struct shim bdb_shim = {
    version, describe, open_store, checkpoint, close_store, attach,     detach,         rest,
    get,     seek,     step,       begin,      commit,      put,        remove_key,     remove_between,
    compact,
};
