/* Makes a seeded run of random calls and prints every result, so that two libraries can be compared.
 *
 *     differential DIR SEED STEPS
 *
 * In a few states LMDB's next answer depends on where its pages happen to end, or on a flag that it forgets
 * to clear. A cursor in such a state is "lost", and makes no call but to be placed again. Each `lose` says why.
 */
#include <lmdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
enum { CURSORS = 5, MAX_DEPTH = 4, FIXED = 8, LARGEST = 70000 };

struct table {
    const char *name;
    unsigned flags;
    int has_comparator;
    MDB_dbi dbi;
};

static struct table tables[] = {
    {NULL, 0, 0, 0},
    {"3 plain", 0, 0, 0},
    {"7 reversed", MDB_REVERSEKEY, 0, 0},
    {"integer", MDB_INTEGERKEY, 0, 0},
    {"1 custom", 0, 1, 0},
    {"duplicates", MDB_DUPSORT, 0, 0},
    {"fixed", MDB_DUPSORT | MDB_DUPFIXED, 0, 0},
    {"integer duplicates", MDB_DUPSORT | MDB_DUPFIXED | MDB_INTEGERDUP | MDB_INTEGERKEY, 0, 0},
    {"reversed duplicates", MDB_DUPSORT | MDB_REVERSEDUP, 0, 0},
    {"custom duplicates", MDB_DUPSORT, 1, 0},
};

struct place {
    int is_lost;
    uint32_t key;        /* a hash of the last key that it gave, or 0 if a delete may have moved it */
    int is_stale;        /* others have changed that key's duplicates, and LMDB's cursor has their old number */
    int was_at_end;      /* since it was last placed, it may have been at the end of the table */
    int is_after_delete; /* its duplicate may have been deleted since its last move */
};

struct cursor {
    MDB_cursor *handle;
    struct table *table;
    int depth;
    int has_seen_key_go; /* LMDB's deleted flag may have stuck to its duplicates */
    struct place place[MAX_DEPTH]; /* by nesting depth */
};

static MDB_env *env;
static MDB_txn *txns[MAX_DEPTH];
static int depth;
static struct cursor writers[CURSORS], reader;
static MDB_txn *snapshot;
static struct table *favourite;
static unsigned keys, values, padding;
static uint64_t state;

static unsigned below(unsigned limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static int chance(unsigned percent) { return below(100) < percent; }

static int say(const char *call, int code) {
    printf("\n%s: %d", call, code);
    return code;
}

static void must(const char *call, int code) {
    if (say(call, code)) {
        fprintf(stderr, "%s: %s\n", call, mdb_strerror(code));
        exit(1);
    }
}

static uint32_t hash(MDB_val val) {
    uint32_t sum = 1;
    for (size_t i = 0; i < val.mv_size; i++) sum = sum * 31 + ((unsigned char *)val.mv_data)[i];
    return sum;
}

static void show(MDB_val val) {
    const unsigned char *bytes = val.mv_data;
    printf(" %zu/", val.mv_size);
    for (size_t i = 0; i < val.mv_size && i < 5; i++) printf(bytes[i] > ' ' && bytes[i] < 127 ? "%c" : "\\%x", bytes[i]);
    printf("/%x", hash(val));
}

static int has_duplicates(const struct table *table) { return table->flags & MDB_DUPSORT; }

static int is_name(const struct table *table, MDB_val key) {
    return !table->name && memchr(key.mv_data, ' ', key.mv_size);
}

/* A table's record among the main table's entries holds page numbers, so only its size can agree. */
static void show_entry(const struct table *table, MDB_val key, MDB_val data) {
    show(key);
    if (!table->name && data.mv_size == 48) printf(" record");
    else show(data);
}

/* Longer first, then descending: it disagrees with every built-in order. */
static int backwards(const MDB_val *a, const MDB_val *b) {
    if (a->mv_size != b->mv_size) return a->mv_size > b->mv_size ? -1 : 1;
    return memcmp(b->mv_data, a->mv_data, a->mv_size);
}

static MDB_val text(uint64_t *room, unsigned number, size_t extra) {
    size_t size = sprintf((char *)room, "%u", number);
    memset((char *)room + size, 'a' + number % 26, extra);
    return (MDB_val){size + extra, room};
}

static MDB_val some_key(const struct table *table) {
    static uint64_t room[80];
    unsigned number = below(keys);
    if (table->flags & MDB_INTEGERKEY) return *room = number * 77777u, (MDB_val){8, room};
    if (below(300) == 0) return text(room, number, 600);
    if (below(300) == 0) return (MDB_val){0, room};
    if (!table->name && below(50) == 0) return (MDB_val){7, strcpy((char *)room, "3 plain")};
    return text(room, number, number * 7919u % padding);
}

static MDB_val some_value(const struct table *table) {
    static uint64_t room[LARGEST / 8 + 2];
    unsigned number = below(values);
    if (table->flags & MDB_DUPFIXED) return *room = number * 77777u, (MDB_val){FIXED, room};
    if (has_duplicates(table)) return text(room, number, number * 7919u % padding);
    return text(room, number, below(chance(90) ? 200 : chance(95) ? 9000 : LARGEST));
}

static struct table *some_table(void) { return chance(85) ? favourite : &tables[below(COUNT(tables))]; }

static struct place *place_of(struct cursor *cursor) { return &cursor->place[cursor == &reader ? 0 : depth]; }

static void lose(struct cursor *cursor) { place_of(cursor)->is_lost = 1; }

static void open_tables(void) {
    for (struct table *table = tables; table < tables + COUNT(tables); table++) {
        unsigned flags;
        must("dbi_open", mdb_dbi_open(txns[depth], table->name, table->flags | MDB_CREATE, &table->dbi));
        must("dbi_flags", mdb_dbi_flags(txns[depth], table->dbi, &flags));
        printf(" %u %x", table->dbi, flags);
        if (table->has_comparator) must("set_compare", mdb_set_compare(txns[depth], table->dbi, backwards));
        if (table->has_comparator) must("set_dupsort", mdb_set_dupsort(txns[depth], table->dbi, backwards));
    }
}

static int is_absolute(MDB_cursor_op op) {
    return op == MDB_FIRST || op == MDB_LAST || op == MDB_GET_BOTH || op == MDB_GET_BOTH_RANGE ||
           op == MDB_SET || op == MDB_SET_KEY || op == MDB_SET_RANGE;
}

static int can_move(struct cursor *cursor, MDB_cursor_op op) {
    struct place *place = place_of(cursor);
    if (is_absolute(op)) return 1;
    if (place->is_lost) return 0;
    /* LMDB keeps its end flag through a delete, and then skips the last entry. */
    if (place->was_at_end && place->is_after_delete && op != MDB_PREV) return 0;
    if (!has_duplicates(cursor->table)) return 1;
    /* LMDB keeps its end flag while it gains, or has not passed, duplicates of the last key. */
    if (place->was_at_end && (op == MDB_NEXT || op == MDB_NEXT_DUP)) return 0;
    return !place->is_stale || (op != MDB_FIRST_DUP && op != MDB_LAST_DUP);
}

/* Runs end where pages do, so they are joined. */
static void show_all_runs(struct cursor *cursor) {
    static char all[1 << 20];
    MDB_val key, data;
    size_t size = 0, count;
    if (say("first_dup", mdb_cursor_get(cursor->handle, &key, &data, MDB_FIRST_DUP))) return;
    must("count", mdb_cursor_count(cursor->handle, &count));
    /* LMDB keeps a lone value outside any run. */
    if (count == 1) return;
    int forwards = chance(50);
    if (!forwards) must("last_dup", mdb_cursor_get(cursor->handle, &key, &data, MDB_LAST_DUP));
    int code = mdb_cursor_get(cursor->handle, &key, &data, MDB_GET_MULTIPLE);
    if (!forwards) {
        /* At the last duplicate LMDB gives no run, so start one before it. */
        must("prev_dup", mdb_cursor_get(cursor->handle, &key, &data, MDB_PREV_DUP));
        code = mdb_cursor_get(cursor->handle, &key, &data, MDB_GET_MULTIPLE);
    }
    for (; !code; code = mdb_cursor_get(cursor->handle, &key, &data, forwards ? MDB_NEXT_MULTIPLE : MDB_PREV_MULTIPLE)) {
        if (!forwards) memmove(all + data.mv_size, all, size);
        memcpy(forwards ? all + size : all, data.mv_data, data.mv_size);
        size += data.mv_size;
    }
    say("runs", code);
    show((MDB_val){forwards ? size : (count - 1) * FIXED, all});
}

static void move(struct cursor *cursor) {
    static const MDB_cursor_op ops[] = {
        MDB_FIRST,     MDB_LAST,      MDB_SET,        MDB_SET_KEY,    MDB_SET_RANGE,   MDB_SET_RANGE,
        MDB_GET_BOTH,  MDB_NEXT,      MDB_NEXT,       MDB_NEXT,       MDB_PREV,        MDB_PREV,
        MDB_NEXT_DUP,  MDB_PREV_DUP,  MDB_NEXT_NODUP, MDB_PREV_NODUP, MDB_GET_CURRENT, MDB_GET_CURRENT,
        MDB_FIRST_DUP, MDB_LAST_DUP,  MDB_GET_BOTH_RANGE,
    };
    struct place *place = place_of(cursor);
    MDB_cursor_op op;
    do op = ops[below(COUNT(ops))];
    while (!can_move(cursor, op));
    MDB_val key = some_key(cursor->table), data = some_value(cursor->table);
    int code = say("cursor_get", mdb_cursor_get(cursor->handle, &key, &data, op));
    printf(" op %d", op);
    if (!code && op != MDB_FIRST_DUP && op != MDB_LAST_DUP) show_entry(cursor->table, key, data);
    else if (!code) show(data);

    if (is_absolute(op) && (!code || op == MDB_SET_RANGE) && code != MDB_BAD_VALSIZE) *place = (struct place){0};
    /* After an exact search fails, the cursor may or may not have passed the end of a page. */
    else if (is_absolute(op)) lose(cursor);
    if (op == MDB_LAST || code == MDB_NOTFOUND || (!place->key && !is_absolute(op))) place->was_at_end = 1;
    if (place->is_after_delete && has_duplicates(cursor->table)) {
        /* Only these clear the deleted flag of the duplicates too. */
        if (code || !(op == MDB_NEXT || op == MDB_NEXT_DUP || op == MDB_GET_CURRENT)) lose(cursor);
    }
    place->is_after_delete = 0;
    if (!code && op != MDB_FIRST_DUP && op != MDB_LAST_DUP) {
        place->is_stale &= !place->key || place->key == hash(key);
        place->key = hash(key);
    }
    if (code || place->is_lost || place->is_stale) return;
    if (chance(20)) {
        size_t count = 0;
        say("count", mdb_cursor_count(cursor->handle, &count));
        printf(" %zu", count);
    }
    if (cursor->table->flags & MDB_DUPFIXED && chance(10)) {
        show_all_runs(cursor);
        lose(cursor);
    }
}

static size_t entries(MDB_txn *txn, const struct table *table) {
    MDB_stat stat;
    must("stat", mdb_stat(txn, table->dbi, &stat));
    printf(" %zu", stat.ms_entries);
    return stat.ms_entries;
}

static void lose_all(const struct table *table, const struct cursor *except) {
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++)
        if (cursor->handle && cursor->table == table) {
            cursor->has_seen_key_go = 1;
            if (cursor != except) lose(cursor);
        }
}

static void after_change(const struct table *table, MDB_val key, const struct cursor *by) {
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        struct place *place = place_of(cursor);
        if (cursor->table != table || cursor == by || !has_duplicates(table)) continue;
        place->is_stale |= !place->key || place->key == hash(key);
        if (place->is_stale && cursor->has_seen_key_go) lose(cursor);
    }
}

static void after_delete(const struct table *table, MDB_val key, struct cursor *by) {
    MDB_val data;
    after_change(table, key, by);
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        struct place *place = place_of(cursor);
        if (cursor->table != table || (place->key && place->key != hash(key))) continue;
        place->is_after_delete = 1;
        place->key = 0;
        if (place->was_at_end && has_duplicates(table)) lose(cursor);
    }
    /* With a key's last duplicate, LMDB flags every later cursor on the page as deleted. */
    if (has_duplicates(table) && mdb_get(txns[depth], table->dbi, &key, &data)) lose_all(table, by);
    /* An emptied table unplaces its cursors, but leaves them that flag. */
    if (!entries(txns[depth], table)) lose_all(table, NULL);
}

static unsigned some_put_flags(const struct table *table) {
    if (chance(70)) return 0;
    /* LMDB would compare an appended key with the names of the tables. */
    if (chance(25)) return table->name ? MDB_APPEND : 0;
    if (chance(33)) return MDB_NOOVERWRITE;
    if (has_duplicates(table)) return chance(50) ? MDB_NODUPDATA : MDB_APPENDDUP;
    return chance(50) ? MDB_RESERVE : MDB_RESERVE | MDB_NOOVERWRITE;
}

static void put(struct table *table, struct cursor *cursor) {
    MDB_val key = some_key(table), value = some_value(table), data = value;
    unsigned flags = some_put_flags(table);
    int code = cursor ? say("cursor_put", mdb_cursor_put(cursor->handle, &key, &data, flags))
                      : say("put", mdb_put(txns[depth], table->dbi, &key, &data, flags));
    printf(" flags %x", flags);
    if (!code && flags & MDB_RESERVE) memcpy(data.mv_data, value.mv_data, value.mv_size);
    show_entry(table, key, data);
    if (cursor && !code) {
        int was_at_end = place_of(cursor)->was_at_end || place_of(cursor)->is_lost || flags == MDB_APPEND;
        *place_of(cursor) = (struct place){.key = hash(key), .was_at_end = was_at_end};
    }
    after_change(table, key, cursor);
    /* A refused put may or may not have searched. */
    if (cursor && code) lose(cursor);
}

static void put_multiple(struct cursor *cursor) {
    uint64_t array[700];
    size_t count = 1 + below(chance(80) ? 10 : COUNT(array));
    for (size_t i = 0; i < count; i++) array[i] = below(values * 20) * 77777u;
    /* LMDB stops early if the first equals the key's only value. */
    array[0] = state | 1;
    MDB_val key = some_key(cursor->table), data[2] = {{FIXED, array}, {count, NULL}};
    say("put_multiple", mdb_cursor_put(cursor->handle, &key, data, MDB_MULTIPLE));
    printf(" %zu", data[1].mv_size);
    show(key);
    entries(txns[depth], cursor->table);
    after_change(cursor->table, key, cursor);
    lose(cursor);
}

/* The key is the very pointer that the library gave. */
static void replace(struct cursor *cursor) {
    MDB_val key, data, own;
    char room[600];
    size_t count = 1;
    if (say("current", mdb_cursor_get(cursor->handle, &key, &data, MDB_GET_CURRENT))) return lose(cursor);
    place_of(cursor)->is_after_delete = 0;
    if (has_duplicates(cursor->table)) must("count", mdb_cursor_count(cursor->handle, &count));
    own = (MDB_val){key.mv_size, memcpy(room, key.mv_data, key.mv_size)};
    /* A duplicate must keep its place, and LMDB may move the key's bytes before it reads them. */
    if (!has_duplicates(cursor->table)) data = some_value(cursor->table);
    else data.mv_data = memcpy(some_value(cursor->table).mv_data, data.mv_data, data.mv_size);
    say("replace", mdb_cursor_put(cursor->handle, &own, &data, MDB_CURRENT));
    show(own);
}

static void delete_at(struct cursor *cursor) {
    MDB_val key, data;
    char room[600];
    if (say("current", mdb_cursor_get(cursor->handle, &key, &data, MDB_GET_CURRENT))) return lose(cursor);
    /* Deleting a table's name as a key ends LMDB's transaction. */
    if (is_name(cursor->table, key) || (!cursor->table->name && data.mv_size == 48)) return;
    key.mv_data = memcpy(room, key.mv_data, key.mv_size);
    /* Stepping to a lone value leaves LMDB with its place among the last key's duplicates. */
    size_t count;
    if (!mdb_cursor_count(cursor->handle, &count) && count == 1)
        must("set", mdb_cursor_get(cursor->handle, &key, &data, MDB_SET));
    unsigned flags = has_duplicates(cursor->table) && chance(15) ? MDB_NODUPDATA : 0;
    say("cursor_del", mdb_cursor_del(cursor->handle, flags));
    show(key);
    after_delete(cursor->table, key, cursor);
}

static void delete(struct table *table) {
    MDB_val key = some_key(table), data = some_value(table);
    if (is_name(table, key)) return;
    int code = say("del", mdb_del(txns[depth], table->dbi, &key, chance(85) ? &data : NULL));
    show(key);
    if (!code) after_delete(table, key, NULL);
}

static void get(MDB_txn *txn, struct table *table) {
    MDB_val key = some_key(table), data;
    if (!say("get", mdb_get(txn, table->dbi, &key, &data))) show_entry(table, key, data);
}

static void compare(struct table *table) {
    uint64_t room[80];
    MDB_val a = some_key(table);
    a.mv_data = memcpy(room, a.mv_data, a.mv_size);
    MDB_val b = some_key(table);
    int ordering = mdb_cmp(txns[depth], table->dbi, &a, &b);
    say("cmp", (ordering > 0) - (ordering < 0));
}

static void use_cursor(unsigned deletes) {
    struct cursor *cursor = &writers[below(CURSORS)];
    if (cursor->handle && cursor->depth == depth && chance(1)) {
        mdb_cursor_close(cursor->handle);
        cursor->handle = NULL;
        return;
    }
    if (!cursor->handle) {
        *cursor = (struct cursor){.table = some_table(), .depth = depth};
        must("cursor_open", mdb_cursor_open(txns[depth], cursor->table->dbi, &cursor->handle));
    }
    printf("\ncursor %d on %u", (int)(cursor - writers), mdb_cursor_dbi(cursor->handle));
    printf(" %d", mdb_cursor_txn(cursor->handle) == txns[depth]);
    if (chance(65)) move(cursor);
    else if (cursor->table->flags & MDB_DUPFIXED && chance(5)) put_multiple(cursor);
    else if (place_of(cursor)->is_lost || place_of(cursor)->is_stale || !chance(deletes + 10)) put(cursor->table, cursor);
    else if (chance(20)) replace(cursor);
    else delete_at(cursor);
}

static void read_snapshot(void) {
    if (chance(3)) {
        MDB_val key = some_key(favourite), data;
        mdb_txn_reset(snapshot);
        say("get after reset", mdb_get(snapshot, favourite->dbi, &key, &data));
        must("renew", mdb_txn_renew(snapshot));
        say("renew again", mdb_txn_renew(snapshot));
        say("put in a snapshot", mdb_put(snapshot, favourite->dbi, &key, &key, 0));
        must("cursor_renew", mdb_cursor_renew(snapshot, reader.handle));
        reader.place[0] = (struct place){0};
    }
    if (chance(30)) get(snapshot, some_table());
    else move(&reader);
}

static void begin(void) {
    if (depth + 1 == MAX_DEPTH) return;
    MDB_val key = some_key(favourite), data;
    must("begin nested", mdb_txn_begin(env, txns[depth], 0, &txns[depth + 1]));
    say("get in the parent", mdb_get(txns[depth], favourite->dbi, &key, &data));
    for (int i = 0; i < CURSORS; i++) writers[i].place[depth + 1] = writers[i].place[depth];
    depth++;
}

static void end(int commit) {
    if (commit) must("commit", mdb_txn_commit(txns[depth]));
    else mdb_txn_abort(txns[depth]), say("abort", 0);
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        if (cursor->depth == depth) cursor->handle = NULL;
        else if (commit && depth) cursor->place[depth - 1] = cursor->place[depth];
    }
    if (depth) depth--;
    else must("begin", mdb_txn_begin(env, NULL, 0, &txns[0]));
}

/* Creates or deletes a table that shows among the main table's keys. */
static void toggle_table(void) {
    char name[16];
    MDB_dbi dbi;
    sprintf(name, "%u table", below(9));
    if (!say("dbi_open", mdb_dbi_open(txns[depth], name, 0, &dbi))) {
        /* If a child deletes a table and aborts, LMDB's parent cannot commit what it did to that table. */
        if (depth) return;
        must("drop", mdb_drop(txns[depth], dbi, 1));
        after_delete(tables, (MDB_val){strlen(name), name}, NULL);
    } else {
        must("create", mdb_dbi_open(txns[depth], name, MDB_CREATE, &dbi));
    }
}

static void clear(struct table *table) {
    must("clear", mdb_drop(txns[depth], table->dbi, 0));
    lose_all(table, NULL);
}

static void show_tables(MDB_txn *txn) {
    for (struct table *table = tables; table < tables + COUNT(tables); table++) {
        MDB_cursor *cursor;
        MDB_val key, data;
        entries(txn, table);
        must("cursor_open", mdb_cursor_open(txn, table->dbi, &cursor));
        while (!say("scan", mdb_cursor_get(cursor, &key, &data, MDB_NEXT))) show_entry(table, key, data);
        mdb_cursor_close(cursor);
    }
}

static void step(unsigned deletes) {
    unsigned choice = below(1000);
    if (choice < 520) use_cursor(deletes);
    else if (choice < 800 && chance(deletes)) delete(some_table());
    else if (choice < 800) put(some_table(), NULL);
    else if (choice < 850) get(txns[depth], some_table());
    else if (choice < 970) read_snapshot();
    else if (choice < 975) compare(some_table());
    else if (choice < 980) toggle_table();
    else if (choice < 987) begin();
    else if (choice < 999 || chance(80) || !favourite->name) end(chance(75));
    else clear(favourite);
}

int main(int argc, char **argv) {
    if (argc != 4) return fprintf(stderr, "usage: %s DIR SEED STEPS\n", argv[0]), 2;
    unsigned seed = atoi(argv[2]), steps = atoi(argv[3]);
    state = seed;
    favourite = &tables[seed % COUNT(tables)];
    keys = (unsigned[]){4, 30, 3000}[below(3)];
    values = (unsigned[]){3, 40, 2000}[below(3)];
    padding = (unsigned[]){1, 30, 500}[below(3)];

    must("create", mdb_env_create(&env));
    must("maxdbs", mdb_env_set_maxdbs(env, COUNT(tables) + 9));
    must("mapsize", mdb_env_set_mapsize(env, 1u << 30));
    must("open", mdb_env_open(env, argv[1], MDB_NOSYNC | MDB_NOTLS, 0600));
    must("begin", mdb_txn_begin(env, NULL, 0, &txns[0]));
    open_tables();
    end(1);
    must("begin snapshot", mdb_txn_begin(env, NULL, MDB_RDONLY, &snapshot));
    reader.table = favourite;
    must("cursor_open", mdb_cursor_open(snapshot, favourite->dbi, &reader.handle));

    /* Tables grow and shrink in turn, so that pages split and merge. */
    for (unsigned i = 0; i < steps; i++) step(i * 5 / steps % 2 ? 85 : 20);

    must("commit all", mdb_txn_commit(txns[0]));
    mdb_txn_abort(snapshot);
    mdb_cursor_close(reader.handle);
    must("begin snapshot", mdb_txn_begin(env, NULL, MDB_RDONLY, &snapshot));
    show_tables(snapshot);
    mdb_txn_abort(snapshot);
    mdb_env_close(env);
    for (int code = MDB_KEYEXIST; code <= MDB_LAST_ERRCODE; code++) printf("\n%s", mdb_strerror(code));
    printf("\n%s\n%s\n", mdb_strerror(0), mdb_strerror(22));
    return 0;
}
