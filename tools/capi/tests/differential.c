/* Makes a seeded run of random calls and prints every result, so that two libraries can be compared.
 *
 *     differential DIR SEED STEPS
 *
 * Two of every three seeds keep all tables within one page of LMDB's, where nearly every answer is determined. In a few
 * states LMDB's next answer still depends on where its pages end, or comes from a stale copy. A cursor in such a state
 * is "lost", and makes no call but to be placed again. Each `lose` says why.
 *
 * Every key and value that the write transaction returns is kept until the next change, and checked after each call.
 */
#include <lmdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
enum { CURSORS = 5, MAX_DEPTH = 4, FIXED = 8, LARGEST = 70000, LONGEST_KEY = 511, LOANS = 32 };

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

/* A copy of a key. It is empty for a cursor that is unplaced, or after the last entry. */
struct key {
    size_t size;
    uint64_t bytes[LONGEST_KEY / 8 + 1];
};

struct place {
    int is_lost;
    struct key key;
    int is_stale;      /* others have changed that key's duplicates, and LMDB's cursor has their old number */
    int was_at_end;    /* it may have met the end of the table or of the duplicates, and not have left it */
    int has_old_flags; /* on a key with one value, LMDB may still hold its place among another key's duplicates */
    int may_be_outside; /* LMDB may have given it no place among its key's duplicates */
    int may_have_end;   /* LMDB may have set its flag for the end of the table */
};

struct cursor {
    MDB_cursor *handle;
    struct table *table;
    int depth;
    int has_seen_delete;           /* LMDB's deleted flag may have stuck to its duplicates */
    struct place place[MAX_DEPTH]; /* by nesting depth */
};

/* What each level of the write transaction has been lent, and the hashes of those bytes. */
static struct loans {
    struct loan {
        MDB_val val;
        uint32_t hash;
    } last[LOANS];
    unsigned count;
    int has_changed;
} loans[MAX_DEPTH];

/* Room that MDB_RESERVE gave, which is filled only just before it is needed. */
static MDB_val reserved;

static MDB_env *env;
static MDB_txn *txns[MAX_DEPTH];
static int depth;
static struct cursor writers[CURSORS], reader;
static MDB_txn *snapshot;
static struct table *favourite;
static unsigned keys, values, padding;
static int is_small;     /* each table fits one page */
static int keeps_values; /* keys are deleted whole, so one with a single value has never had more */
static int has_committed; /* since the snapshot was taken */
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

static void borrow(MDB_val val) {
    loans[depth].last[loans[depth].count++ % LOANS] = (struct loan){val, hash(val)};
}

static void check_loans(void) {
    for (struct loans *level = loans; level <= loans + depth; level++)
        for (unsigned i = 0; i < level->count && i < LOANS; i++)
            if (hash(level->last[i].val) != level->last[i].hash) {
                fprintf(stderr, "lent memory has changed\n");
                exit(1);
            }
}

/* A change ends the loans of its own level. Those of a parent last until the child commits. */
static void end_loans(void) { loans[depth].count = 0, loans[depth].has_changed = 1; }

static void fill_reserved(void) {
    if (reserved.mv_size) memset(reserved.mv_data, 'A' + reserved.mv_size % 26, reserved.mv_size);
    reserved.mv_size = 0;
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
    if (has_duplicates(table) || is_small) return text(room, number, number * 7919u % padding);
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

static MDB_txn *txn_of(const struct cursor *cursor) { return cursor == &reader ? snapshot : txns[depth]; }

static MDB_val val_of(struct key *key) { return (MDB_val){key->size, key->bytes}; }

static struct key copy_of(MDB_val val) {
    struct key key = {.size = val.mv_size};
    memcpy(key.bytes, val.mv_data, val.mv_size);
    return key;
}

/* Finds the first key that is not below `key` with a cursor of its own, and returns the number of its values. */
static size_t look_up(MDB_txn *txn, const struct table *table, MDB_val key, struct key *found) {
    MDB_cursor *probe;
    size_t count = 1;
    if (mdb_cursor_open(txn, table->dbi, &probe)) exit(1);
    if (mdb_cursor_get(probe, &key, NULL, MDB_SET_RANGE)) count = key.mv_size = 0;
    else if (has_duplicates(table)) mdb_cursor_count(probe, &count);
    if (found) *found = copy_of(key);
    mdb_cursor_close(probe);
    return count;
}

static size_t values_at(struct cursor *cursor) {
    struct key *key = &place_of(cursor)->key;
    return key->size ? look_up(txn_of(cursor), cursor->table, val_of(key), NULL) : 0;
}

/* LMDB stores a single value in one of two ways, by whether its key has ever had more. */
static int has_unknown_form(struct cursor *cursor) {
    return has_duplicates(cursor->table) && !keeps_values && values_at(cursor) == 1;
}

/* Compares a cursor's key with another. One after the last entry is above all. */
static int side_of(struct cursor *cursor, MDB_val key) {
    MDB_val own = val_of(&place_of(cursor)->key);
    return own.mv_size ? mdb_cmp(txn_of(cursor), cursor->table->dbi, &own, &key) : 1;
}

static int can_move(struct cursor *cursor, MDB_cursor_op op) {
    struct place *place = place_of(cursor);
    if (is_absolute(op)) return 1;
    if (place->is_lost) return 0;
    /* Without a place among the duplicates, LMDB would step into those of some earlier key, or crash. */
    if (place->may_be_outside && (op == MDB_NEXT || op == MDB_PREV || op == MDB_NEXT_DUP || op == MDB_PREV_DUP || op == MDB_NEXT_MULTIPLE))
        return 0;
    if (op == MDB_GET_MULTIPLE || op == MDB_NEXT_MULTIPLE || op == MDB_PREV_MULTIPLE) {
        /* Runs end where pages do, and LMDB keeps a single value outside any run. */
        return !(cursor->table->flags & MDB_DUPFIXED) || (is_small && !place->is_stale && values_at(cursor) > 1);
    }
    if (!has_duplicates(cursor->table)) return 1;
    /* After the last entry, LMDB would read the flags of a key that is not there. */
    if (!place->key.size && !(is_small && place->was_at_end) && (op == MDB_NEXT || op == MDB_NEXT_DUP)) return 0;
    /* A stale cursor would start from an old root of the duplicates. */
    return is_small || !place->is_stale || (op != MDB_FIRST_DUP && op != MDB_LAST_DUP);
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

/* A search has failed, and has left the cursor on the key that follows, or on `key` if only the value is missing. */
static void after_miss(struct cursor *cursor, MDB_val key, MDB_cursor_op op) {
    struct place *place = place_of(cursor);
    int was_lost = place->is_lost;
    *place = (struct place){.was_at_end = !is_small, .may_have_end = 1};
    size_t count = look_up(txn_of(cursor), cursor->table, key, &place->key);
    place->may_be_outside = count > 1 && side_of(cursor, key);
    /* The cursor may or may not have passed the end of a page. */
    if (!is_small && op != MDB_SET_RANGE) lose(cursor);
    /* It may have kept flags from before. */
    if (was_lost || has_unknown_form(cursor)) lose(cursor);
}

static void move(struct cursor *cursor) {
    static const MDB_cursor_op ops[] = {
        MDB_FIRST,     MDB_LAST,     MDB_SET,            MDB_SET_KEY,      MDB_SET_RANGE,     MDB_SET_RANGE,
        MDB_GET_BOTH,  MDB_NEXT,     MDB_NEXT,           MDB_NEXT,         MDB_PREV,          MDB_PREV,
        MDB_NEXT_DUP,  MDB_PREV_DUP, MDB_NEXT_NODUP,     MDB_PREV_NODUP,   MDB_GET_CURRENT,   MDB_GET_CURRENT,
        MDB_FIRST_DUP, MDB_LAST_DUP, MDB_GET_BOTH_RANGE, MDB_GET_MULTIPLE, MDB_NEXT_MULTIPLE, MDB_PREV_MULTIPLE,
    };
    struct place *place = place_of(cursor);
    const struct table *table = cursor->table;
    MDB_cursor_op op;
    do op = ops[below(COUNT(ops))];
    while (!can_move(cursor, op));
    MDB_val given_key = some_key(table), given_data = some_value(table), key = given_key, data = given_data;
    /* LMDB needs somewhere to put a duplicate of fixed size that it steps to. */
    int wants_data = chance(80) || (op != MDB_GET_CURRENT && has_duplicates(table)) || !table->name;
    int is_in_key = op == MDB_FIRST_DUP || op == MDB_LAST_DUP || op == MDB_GET_MULTIPLE || op == MDB_PREV_MULTIPLE;
    wants_data |= is_in_key || op == MDB_NEXT_MULTIPLE || op == MDB_GET_BOTH || op == MDB_GET_BOTH_RANGE;
    int code = say("cursor_get", mdb_cursor_get(cursor->handle, &key, wants_data ? &data : NULL, op));
    printf(" op %d %d", op, wants_data);
    /* What a call leaves untouched is shown too. */
    if (is_in_key && has_unknown_form(cursor)) show(data);
    else if (!code || op == MDB_GET_CURRENT) show_entry(table, key, data);
    if (cursor != &reader && !code && key.mv_data != given_key.mv_data) borrow(key);
    if (cursor != &reader && !code && data.mv_data != given_data.mv_data) borrow(data);

    if (!code && is_absolute(op)) {
        *place = (struct place){.key = copy_of(key), .was_at_end = op == MDB_LAST, .may_have_end = op == MDB_LAST};
    } else if (code == MDB_NOTFOUND && is_absolute(op) && op != MDB_FIRST && op != MDB_LAST) {
        after_miss(cursor, given_key, op);
    } else if (!is_absolute(op)) {
        int is_forwards = op == MDB_NEXT || op == MDB_NEXT_DUP || op == MDB_NEXT_NODUP;
        if (is_forwards || (!code && op != MDB_GET_CURRENT && !is_small)) place->was_at_end |= code || !is_forwards;
        place->may_have_end |= (is_forwards && code) || op == MDB_PREV_MULTIPLE;
        if (!code && !is_in_key && side_of(cursor, key))
            place->key = copy_of(key), place->is_stale = place->may_be_outside = 0, place->has_old_flags = 1;
    }
    if (code || place->is_lost || place->is_stale) return;
    if (!is_small && table->flags & MDB_DUPFIXED && is_absolute(op) && chance(20)) {
        show_all_runs(cursor);
        lose(cursor);
    }
}

static void count_values(struct cursor *cursor) {
    struct place *place = place_of(cursor);
    size_t count = 0;
    /* After the last entry, LMDB may count the values of a key that is not there. */
    if (place->is_lost || place->is_stale || (!place->key.size && (!is_small || !place->was_at_end))) return;
    say("count", mdb_cursor_count(cursor->handle, &count));
    printf(" %zu", count);
}

static size_t entries(MDB_txn *txn, const struct table *table) {
    MDB_stat stat;
    must("stat", mdb_stat(txn, table->dbi, &stat));
    printf(" %zu", stat.ms_entries);
    return stat.ms_entries;
}

static void after_put(const struct table *table, MDB_val key, const struct cursor *by) {
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        struct place *place = place_of(cursor);
        if (!cursor->handle || cursor->table != table || cursor == by || place->is_lost) continue;
        int side = side_of(cursor, key);
        /* LMDB's end flag holds a cursor on the last entry of any page, and a split may make it that. */
        if (!is_small && place->was_at_end && (side < 0 || (!side && has_duplicates(table)))) lose(cursor);
        if (side || !has_duplicates(table)) continue;
        place->is_stale = 1;
        /* The second value of a key brings the flags to life that an earlier key's duplicates left behind. */
        if ((place->has_old_flags || cursor->has_seen_delete) && values_at(cursor) <= 2) lose(cursor);
    }
}

static void after_delete(const struct table *table, MDB_val key, struct cursor *by) {
    struct key next;
    size_t count = look_up(txns[depth], table, key, &next);
    MDB_val found = val_of(&next);
    int is_key_gone = !count || mdb_cmp(txns[depth], table->dbi, &key, &found);
    end_loans();
    entries(txns[depth], table);
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        struct place *place = place_of(cursor);
        if (!cursor->handle || cursor->table != table) continue;
        cursor->has_seen_delete |= is_key_gone || cursor == by || place->is_lost || !side_of(cursor, key);
        int side = place->is_lost ? -1 : side_of(cursor, key);
        /* With a key, LMDB flags the duplicates of other cursors on its page as deleted. In a table of one page, it
         * spares those on earlier keys. */
        if ((side > 0 || (side && !is_small)) && is_key_gone && has_duplicates(table) && place->key.size) lose(cursor);
        if (side) continue;
        place->was_at_end |= !is_small || !count;
        place->is_stale = !is_key_gone && (place->is_stale || cursor != by);
        place->key = next;
        if (is_key_gone) place->may_be_outside = place->may_have_end && count > 1, place->may_have_end |= !count;
        if (is_key_gone && has_unknown_form(cursor)) lose(cursor);
    }
}

static unsigned some_put_flags(const struct table *table) {
    if (chance(70)) return 0;
    /* LMDB would compare an appended key with the names of the tables. */
    if (chance(25)) return table->name ? MDB_APPEND : 0;
    if (chance(33)) return MDB_NOOVERWRITE;
    if (has_duplicates(table)) return chance(50) || keeps_values ? MDB_NODUPDATA : MDB_APPENDDUP;
    return chance(50) ? MDB_RESERVE : MDB_RESERVE | MDB_NOOVERWRITE;
}

/* Returns whether a put would store nothing, and still succeed or be refused with MDB_KEYEXIST. */
static int has_entry(const struct table *table, MDB_val key, MDB_val data, unsigned flags) {
    MDB_cursor *probe;
    if (!has_duplicates(table) && !(flags & MDB_NOOVERWRITE)) return 0;
    if (mdb_cursor_open(txns[depth], table->dbi, &probe)) exit(1);
    int code = mdb_cursor_get(probe, &key, &data, flags & MDB_NOOVERWRITE ? MDB_SET : MDB_GET_BOTH);
    mdb_cursor_close(probe);
    return !code;
}

static void put(struct table *table, struct cursor *cursor) {
    MDB_val key = some_key(table), value = some_value(table), data = value;
    unsigned flags = some_put_flags(table);
    int is_there = has_entry(table, key, value, flags);
    if (!is_there || has_duplicates(table)) fill_reserved();
    int code = cursor ? say("cursor_put", mdb_cursor_put(cursor->handle, &key, &data, flags))
                      : say("put", mdb_put(txns[depth], table->dbi, &key, &data, flags));
    printf(" flags %x", flags);
    if (!code && (!is_there || table->has_comparator)) end_loans();
#ifdef IS_LMDB
    /* LMDB makes room for a duplicate before it finds that it has that one already. */
    if (has_duplicates(table)) end_loans();
#endif
    if (!code && flags & MDB_RESERVE) reserved = data, show(key);
    else fill_reserved(), show_entry(table, key, data);
    if (code == MDB_KEYEXIST && flags & MDB_NOOVERWRITE) borrow(data);
    if (code == MDB_BAD_VALSIZE) return;
    if (cursor) {
        struct place *place = place_of(cursor);
        /* A put of a new key may leave the end flag as it was. */
        int is_lost = place->is_lost && !is_there && flags != MDB_APPEND;
        int was_at_end = !is_small && (place->was_at_end || flags & (MDB_APPEND | MDB_APPENDDUP));
        int has_old_flags = flags == MDB_APPEND && place->has_old_flags;
        int may_have_end = flags == MDB_APPEND || place->may_have_end || !place->key.size;
        *place = (struct place){is_lost, copy_of(key), 0, was_at_end, has_old_flags, 0, may_have_end};
        if (code && flags == MDB_APPEND) {
            MDB_cursor *probe;
            if (mdb_cursor_open(txns[depth], table->dbi, &probe) || mdb_cursor_get(probe, &key, &data, MDB_LAST)) exit(1);
            place->key = copy_of(key);
            mdb_cursor_close(probe);
        }
        if (flags & (MDB_APPEND | MDB_APPENDDUP) && has_unknown_form(cursor)) place->has_old_flags = 1;
    }
    if (!code || flags == MDB_APPENDDUP) after_put(table, key, cursor);
}

static void put_multiple(struct cursor *cursor) {
    uint64_t array[700];
    size_t count = 1 + below(is_small ? 3 : chance(80) ? 10 : COUNT(array));
    for (size_t i = 0; i < count; i++) array[i] = below(values * (is_small ? 2 : 20)) * 77777u;
    MDB_val key = some_key(cursor->table), data[2] = {{FIXED, array}, {count, NULL}};
    /* LMDB stops early, and loses the rest, if a value equals the key's only one. */
    if (has_entry(cursor->table, key, data[0], 0) || (count > 1 && array[0] == array[1])) return;
    say("put_multiple", mdb_cursor_put(cursor->handle, &key, data, MDB_MULTIPLE));
    printf(" %zu", data[1].mv_size);
    show(key);
    end_loans();
    entries(txns[depth], cursor->table);
    for (struct cursor *other = writers; other < writers + CURSORS; other++)
        if (other->handle && other->table == cursor->table && !place_of(other)->is_lost && !side_of(other, key))
            place_of(other)->has_old_flags |= other->has_seen_delete, place_of(other)->is_lost = place_of(other)->has_old_flags;
    after_put(cursor->table, key, cursor);
    /* LMDB's end flag outlasts the first value of a new key, and with it all the others. */
    lose(cursor);
}

static void replace(struct cursor *cursor) {
    MDB_val key, data;
    if (say("current", mdb_cursor_get(cursor->handle, &key, &data, MDB_GET_CURRENT))) return;
    /* A duplicate must keep its place, and LMDB may move the key's bytes before it reads them. */
    struct key own = copy_of(key);
    key = val_of(&own);
    if (!has_duplicates(cursor->table)) data = some_value(cursor->table);
    else data.mv_data = memcpy(some_value(cursor->table).mv_data, data.mv_data, data.mv_size);
    if (!say("replace", mdb_cursor_put(cursor->handle, &key, &data, MDB_CURRENT))) end_loans();
    show(key);
}

static void delete_at(struct cursor *cursor) {
    struct place *place = place_of(cursor);
    struct key own = place->key;
    MDB_val key = val_of(&own), data;
    /* Deleting a table's name as a key ends LMDB's transaction. */
    if (own.size && !cursor->table->name && (is_name(cursor->table, key) || *(char *)own.bytes > '9')) return;
    /* LMDB would carry its place among an earlier key's duplicates over to the next key. */
    if (place->has_old_flags && has_duplicates(cursor->table) && values_at(cursor) == 1) {
        must("set", mdb_cursor_get(cursor->handle, &key, &data, MDB_SET));
        place->has_old_flags = 0;
    }
    unsigned flags = has_duplicates(cursor->table) && (keeps_values || chance(15)) ? MDB_NODUPDATA : 0;
    /* LMDB would subtract the number of some earlier key's duplicates from the table's entries. */
    if (flags && place->may_be_outside) return;
    int code = say("cursor_del", mdb_cursor_del(cursor->handle, flags));
    show(key);
    if (!code) after_delete(cursor->table, key, cursor);
#ifdef IS_LMDB
    /* LMDB copies the page before it finds that the cursor is on no duplicate. */
    if (has_duplicates(cursor->table)) end_loans();
#endif
}

static void delete(struct table *table) {
    MDB_val key = some_key(table), data = some_value(table), found;
    if (is_name(table, key)) return;
    if (!mdb_get(txns[depth], table->dbi, &key, &found)) fill_reserved();
    int code = say("del", mdb_del(txns[depth], table->dbi, &key, !keeps_values && chance(85) ? &data : NULL));
    show(key);
    if (!code) after_delete(table, key, NULL);
}

static void get(MDB_txn *txn, struct table *table) {
    MDB_val key = some_key(table), data;
    if (say("get", mdb_get(txn, table->dbi, &key, &data))) return;
    if (txn != snapshot) fill_reserved(), borrow(data);
    show_entry(table, key, data);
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
    static struct cursor *cursor = writers;
    if (chance(50)) cursor = &writers[below(CURSORS)];
    fill_reserved();
    if (cursor->handle && cursor->depth == depth && chance(1)) {
        mdb_cursor_close(cursor->handle);
        cursor->handle = NULL;
        return;
    }
    if (!cursor->handle) {
        *cursor = (struct cursor){.table = some_table(), .depth = depth};
        place_of(cursor)->was_at_end = is_small;
        must("cursor_open", mdb_cursor_open(txns[depth], cursor->table->dbi, &cursor->handle));
    }
    printf("\ncursor %d on %u", (int)(cursor - writers), mdb_cursor_dbi(cursor->handle));
    printf(" %d", mdb_cursor_txn(cursor->handle) == txns[depth]);
    if (chance(5)) count_values(cursor);
    else if (chance(65)) move(cursor);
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
        /* A cursor that is not renewed goes on in LMDB's old pages, which are sound only until a commit. */
        if (has_committed || chance(30)) {
            must("cursor_renew", mdb_cursor_renew(snapshot, reader.handle));
            reader.place[0] = (struct place){.was_at_end = is_small};
        }
        has_committed = 0;
    }
    if (chance(30)) get(snapshot, some_table());
    else if (chance(5)) count_values(&reader);
    else move(&reader);
}

static void end(int commit);

static void begin(void) {
    if (depth + 1 == MAX_DEPTH) return;
    MDB_val key = some_key(favourite), data;
    must("begin nested", mdb_txn_begin(env, txns[depth], 0, &txns[depth + 1]));
    say("get in the parent", mdb_get(txns[depth], favourite->dbi, &key, &data));
    for (int i = 0; i < CURSORS; i++) writers[i].place[depth + 1] = writers[i].place[depth];
    depth++;
    loans[depth].count = loans[depth].has_changed = 0;
    /* Room that the parent has reserved can be filled after a child that changes nothing. */
    if (reserved.mv_size) end(chance(50));
}

static void end(int commit) {
    int has_changed = loans[depth].has_changed;
    if (has_changed || !depth) fill_reserved();
    if (commit) must("commit", mdb_txn_commit(txns[depth]));
    else mdb_txn_abort(txns[depth]), say("abort", 0);
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++) {
        if (cursor->depth == depth) cursor->handle = NULL;
        else if (commit && depth) cursor->place[depth - 1] = cursor->place[depth];
    }
    int is_outermost = !depth;
    if (is_outermost) must("begin", mdb_txn_begin(env, NULL, 0, &txns[0]));
    else depth--;
    if (is_outermost || (commit && has_changed)) end_loans();
    has_committed |= is_outermost && commit;
}

/* Creates or deletes a table that shows among the main table's keys. */
static void toggle_table(void) {
    char name[16];
    MDB_dbi dbi;
    fill_reserved();
    sprintf(name, "%u table", below(9));
    if (!say("dbi_open", mdb_dbi_open(txns[depth], name, 0, &dbi))) {
        /* If a child deletes a table and aborts, LMDB's parent cannot commit what it did to that table. */
        if (depth) return;
        must("drop", mdb_drop(txns[depth], dbi, 1));
        after_delete(tables, (MDB_val){strlen(name), name}, NULL);
    } else {
        must("create", mdb_dbi_open(txns[depth], name, MDB_CREATE, &dbi));
        end_loans();
        after_put(tables, (MDB_val){strlen(name), name}, NULL);
    }
}

static void clear(struct table *table) {
    fill_reserved();
    must("clear", mdb_drop(txns[depth], table->dbi, 0));
    end_loans();
    for (struct cursor *cursor = writers; cursor < writers + CURSORS; cursor++)
        if (cursor->table == table) place_of(cursor)->key.size = 0;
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
    check_loans();
}

int main(int argc, char **argv) {
    if (argc != 4) return fprintf(stderr, "usage: %s DIR SEED STEPS\n", argv[0]), 2;
    unsigned seed = atoi(argv[2]), steps = atoi(argv[3]);
    state = seed;
    favourite = &tables[seed % COUNT(tables)];
    is_small = seed % 3 != 0;
    keeps_values = chance(25);
    keys = (is_small ? (unsigned[]){2, 5, 12} : (unsigned[]){4, 30, 3000})[below(3)];
    values = (is_small ? (unsigned[]){2, 4, 7} : (unsigned[]){3, 40, 2000})[below(3)];
    padding = is_small ? 1 : (unsigned[]){1, 30, 500}[below(3)];

    must("create", mdb_env_create(&env));
    must("maxdbs", mdb_env_set_maxdbs(env, COUNT(tables) + 9));
    must("mapsize", mdb_env_set_mapsize(env, 1u << 30));
    must("open", mdb_env_open(env, argv[1], MDB_NOSYNC | MDB_NOTLS, 0600));
    must("begin", mdb_txn_begin(env, NULL, 0, &txns[0]));
    open_tables();
    end(1);
    must("begin snapshot", mdb_txn_begin(env, NULL, MDB_RDONLY, &snapshot));
    reader.table = favourite;
    reader.place[0].was_at_end = is_small;
    must("cursor_open", mdb_cursor_open(snapshot, favourite->dbi, &reader.handle));

    /* Tables grow and shrink in turn, so that pages split and merge. */
    for (unsigned i = 0; i < steps; i++) step(i * 5 / steps % 2 ? 85 : 20);

    fill_reserved();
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
