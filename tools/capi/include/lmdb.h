/* The C interface of LMDB 0.9, on the mdbx-store engine. MIT OR Apache-2.0.
 *
 * Unless it says otherwise, a function returns 0, one of the MDB_ errors below, or an errno value.
 * A transaction and its cursors are for one thread at a time. What a read transaction returns is valid until
 * it ends or is reset; what a write transaction returns, until its next change. Neither may be written to.
 * A call that is refused is no change, and neither is a child that changes nothing.
 * docs/c-library.md lists the differences from LMDB.
 */
#ifndef _LMDB_H_
#define _LMDB_H_

#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The release of LMDB whose interface this is. */
#define MDB_VERSION_MAJOR 0
#define MDB_VERSION_MINOR 9
#define MDB_VERSION_PATCH 35
#define MDB_VERINT(major, minor, patch) ((major) << 24 | (minor) << 16 | (patch))
#define MDB_VERSION_FULL MDB_VERINT(MDB_VERSION_MAJOR, MDB_VERSION_MINOR, MDB_VERSION_PATCH)
#define MDB_VERSION_DATE "mdbx-store"
#define MDB_VERSION_STRING "LMDB 0.9.35: (" MDB_VERSION_DATE ")"

typedef struct MDB_env MDB_env;
typedef struct MDB_txn MDB_txn;
typedef struct MDB_cursor MDB_cursor;
/* A table. 0 is the list of free pages, and 1 the main table. */
typedef unsigned int MDB_dbi;
typedef mode_t mdb_mode_t;
typedef int mdb_filehandle_t;

/* A key or a value. The bytes that the library returns have no particular alignment. */
typedef struct MDB_val {
    size_t mv_size;
    void *mv_data;
} MDB_val;

typedef struct MDB_stat {
    unsigned int ms_psize; /* bytes of a page */
    unsigned int ms_depth;
    size_t ms_branch_pages;
    size_t ms_leaf_pages;
    size_t ms_overflow_pages; /* pages of large values */
    size_t ms_entries;        /* counting each duplicate */
} MDB_stat;

typedef struct MDB_envinfo {
    void *me_mapaddr; /* always null */
    size_t me_mapsize;
    size_t me_last_pgno; /* never past the map size, though the file's free pages may be */
    size_t me_last_txnid;
    unsigned int me_maxreaders;
    unsigned int me_numreaders; /* the most slots that have been in use */
} MDB_envinfo;

typedef int(MDB_cmp_func)(const MDB_val *a, const MDB_val *b);
typedef int(MDB_msg_func)(const char *line, void *ctx);
typedef void(MDB_assert_func)(MDB_env *env, const char *message);
typedef void(MDB_rel_func)(MDB_val *item, void *oldptr, void *newptr, void *relctx);

/* Flags of an environment. Those marked + can be changed while it is open. */
#define MDB_FIXEDMAP 0x01       /* refused with ENOTSUP */
#define MDB_NOSUBDIR 0x4000     /* the path is the data file, not its directory */
#define MDB_NOSYNC 0x10000      /* + commits are durable after mdb_env_sync or closing */
#define MDB_RDONLY 0x20000      /* also for mdb_txn_begin */
#define MDB_NOMETASYNC 0x40000  /* + no effect: a commit takes one sync anyway */
#define MDB_WRITEMAP 0x80000    /* no effect, but for MDB_MAPASYNC */
#define MDB_MAPASYNC 0x100000   /* + with MDB_WRITEMAP, like MDB_NOSYNC */
#define MDB_NOTLS 0x200000      /* always so: a reader slot belongs to its transaction */
#define MDB_NOLOCK 0x400000     /* the caller may lock the data file; only a writer needs the lock file */
#define MDB_NORDAHEAD 0x800000  /* no readahead for point reads */
#define MDB_NOMEMINIT 0x1000000 /* + no effect */
#define MDB_PREVSNAPSHOT 0x2000000 /* refused with ENOTSUP */

/* Flags of a table. Those it was created with hold. */
#define MDB_REVERSEKEY 0x02 /* keys compare from their last byte */
#define MDB_DUPSORT 0x04    /* a key has many values, sorted */
#define MDB_INTEGERKEY 0x08 /* keys are unsigned integers, all of 4 or all of 8 bytes */
#define MDB_DUPFIXED 0x10   /* the duplicates of a key have one size */
#define MDB_INTEGERDUP 0x20 /* duplicates are such integers */
#define MDB_REVERSEDUP 0x40 /* duplicates compare from their last byte */
#define MDB_CREATE 0x40000

/* Flags of a put. */
#define MDB_NOOVERWRITE 0x10  /* if the key exists, give its value and MDB_KEYEXIST */
#define MDB_NODUPDATA 0x20    /* MDB_KEYEXIST if the pair exists; for mdb_cursor_del, the whole key */
#define MDB_CURRENT 0x40      /* replace the value at the cursor; the key must match */
#define MDB_RESERVE 0x10000   /* give room to fill before the next change; not with MDB_DUPSORT */
#define MDB_APPEND 0x20000    /* MDB_KEYEXIST unless the key is above all others */
#define MDB_APPENDDUP 0x40000 /* MDB_KEYEXIST unless the value is above the key's others */
#define MDB_MULTIPLE 0x80000  /* data[0] is a size and an array, data[1].mv_size its count, in and out */

/* Flags of a copy. */
#define MDB_CP_COMPACT 0x01 /* repack the pages and leave out the free ones */

/* _DUP stays within the current key, and _NODUP leaves it. _MULTIPLE gives a page of MDB_DUPFIXED values. */
typedef enum MDB_cursor_op {
    MDB_FIRST,
    MDB_FIRST_DUP,
    MDB_GET_BOTH,       /* this key and value */
    MDB_GET_BOTH_RANGE, /* this key, and its first value that is not below this one */
    MDB_GET_CURRENT,
    MDB_GET_MULTIPLE,
    MDB_LAST,
    MDB_LAST_DUP,
    MDB_NEXT,
    MDB_NEXT_DUP,
    MDB_NEXT_MULTIPLE,
    MDB_NEXT_NODUP,
    MDB_PREV,
    MDB_PREV_DUP,
    MDB_PREV_NODUP,
    MDB_SET,       /* this key */
    MDB_SET_KEY,   /* the same, and give the stored key */
    MDB_SET_RANGE, /* the first key that is not below this one */
    MDB_PREV_MULTIPLE
} MDB_cursor_op;

#define MDB_SUCCESS 0
#define MDB_KEYEXIST (-30799)
#define MDB_NOTFOUND (-30798)
#define MDB_PAGE_NOTFOUND (-30797)    /* never returned */
#define MDB_CORRUPTED (-30796)        /* a page is damaged */
#define MDB_PANIC (-30795)            /* a sync failed earlier, or the library met a bug of its own */
#define MDB_VERSION_MISMATCH (-30794) /* LMDB's own file, which must be imported, or a newer format */
#define MDB_INVALID (-30793)          /* not a database */
#define MDB_MAP_FULL (-30792)         /* the transaction must be aborted */
#define MDB_DBS_FULL (-30791)
#define MDB_READERS_FULL (-30790)
#define MDB_TLS_FULL (-30789)    /* never returned */
#define MDB_TXN_FULL (-30788)    /* never returned */
#define MDB_CURSOR_FULL (-30787) /* never returned */
#define MDB_PAGE_FULL (-30786)   /* never returned */
#define MDB_MAP_RESIZED (-30785) /* another opener grew the data; call mdb_env_set_mapsize */
#define MDB_INCOMPATIBLE (-30784)
#define MDB_BAD_RSLOT (-30783) /* never returned */
#define MDB_BAD_TXN (-30782)
#define MDB_BAD_VALSIZE (-30781)
#define MDB_BAD_DBI (-30780)
#define MDB_LAST_ERRCODE MDB_BAD_DBI

/* Any of the three may be null. Returns MDB_VERSION_STRING. */
char *mdb_version(int *major, int *minor, int *patch);
char *mdb_strerror(int err);

/* Environments. The reader and table limits are set before opening. The directory must exist. */
int mdb_env_create(MDB_env **env);
int mdb_env_set_maxreaders(MDB_env *env, unsigned int readers);
int mdb_env_set_maxdbs(MDB_env *env, MDB_dbi dbs);
/* Limits the bytes of pages that hold data. 0 takes the stored limit. Not during a write transaction. */
int mdb_env_set_mapsize(MDB_env *env, size_t size);
int mdb_env_open(MDB_env *env, const char *path, unsigned int flags, mdb_mode_t mode);
/* Also after a failed open. All transactions must have ended. */
void mdb_env_close(MDB_env *env);
/* Does nothing under MDB_NOSYNC unless forced. */
int mdb_env_sync(MDB_env *env, int force);
int mdb_env_set_flags(MDB_env *env, unsigned int flags, int onoff);
int mdb_env_get_flags(MDB_env *env, unsigned int *flags);
int mdb_env_get_path(MDB_env *env, const char **path);
int mdb_env_get_fd(MDB_env *env, mdb_filehandle_t *fd);
int mdb_env_get_maxreaders(MDB_env *env, unsigned int *readers);
/* Returns 511, the longest key and the longest duplicate. */
int mdb_env_get_maxkeysize(MDB_env *env);
int mdb_env_set_userctx(MDB_env *env, void *ctx);
void *mdb_env_get_userctx(MDB_env *env);
/* The function is never called. */
int mdb_env_set_assert(MDB_env *env, MDB_assert_func *func);
int mdb_env_stat(MDB_env *env, MDB_stat *stat);
int mdb_env_info(MDB_env *env, MDB_envinfo *info);

/* Copies of the last commit, while writers go on. No database is replaced. A descriptor may be a pipe:
 * if its reader goes, the result is EPIPE and no signal. */
int mdb_env_copy(MDB_env *env, const char *path);
int mdb_env_copy2(MDB_env *env, const char *path, unsigned int flags);
int mdb_env_copyfd(MDB_env *env, mdb_filehandle_t fd);
int mdb_env_copyfd2(MDB_env *env, mdb_filehandle_t fd, unsigned int flags);

/* Calls func with each line of the reader table, until it returns less than 0. */
int mdb_reader_list(MDB_env *env, MDB_msg_func *func, void *ctx);
/* Frees the slots of dead processes, and counts them. */
int mdb_reader_check(MDB_env *env, int *dead);

/* Transactions. One that writes can have children: one that writes, or any number that read. Those see its
 * changes, and any thread may begin and use one. The parent gives MDB_BAD_TXN until they have all ended. */
int mdb_txn_begin(MDB_env *env, MDB_txn *parent, unsigned int flags, MDB_txn **txn);
/* Both free the transaction, whatever the result, and close the cursors of a write transaction.
 * Closing those again is harmless. */
int mdb_txn_commit(MDB_txn *txn);
void mdb_txn_abort(MDB_txn *txn);
/* A read transaction lets go of its snapshot, and takes the newest. */
void mdb_txn_reset(MDB_txn *txn);
int mdb_txn_renew(MDB_txn *txn);
MDB_env *mdb_txn_env(MDB_txn *txn);
size_t mdb_txn_id(MDB_txn *txn);

/* Tables. A null name is the main table. A new handle lasts only if its transaction commits. */
int mdb_dbi_open(MDB_txn *txn, const char *name, unsigned int flags, MDB_dbi *dbi);
void mdb_dbi_close(MDB_env *env, MDB_dbi dbi);
#define mdb_open(txn, name, flags, dbi) mdb_dbi_open(txn, name, flags, dbi)
#define mdb_close(env, dbi) mdb_dbi_close(env, dbi)
int mdb_dbi_flags(MDB_txn *txn, MDB_dbi dbi, unsigned int *flags);
int mdb_stat(MDB_txn *txn, MDB_dbi dbi, MDB_stat *stat);
/* With del 0 it empties the table. With 1 it deletes it and closes the handle. */
int mdb_drop(MDB_txn *txn, MDB_dbi dbi, int del);
/* Every program that searches or changes the table must set the same comparators. Their first argument
 * is the very MDB_val that the caller gave. */
int mdb_set_compare(MDB_txn *txn, MDB_dbi dbi, MDB_cmp_func *cmp);
int mdb_set_dupsort(MDB_txn *txn, MDB_dbi dbi, MDB_cmp_func *cmp);
/* These return less than 0, 0 or more than 0, in the order of the table's keys and of its duplicates. */
int mdb_cmp(MDB_txn *txn, MDB_dbi dbi, const MDB_val *a, const MDB_val *b);
int mdb_dcmp(MDB_txn *txn, MDB_dbi dbi, const MDB_val *a, const MDB_val *b);
/* Accepted and never used. */
int mdb_set_relfunc(MDB_txn *txn, MDB_dbi dbi, MDB_rel_func *rel);
int mdb_set_relctx(MDB_txn *txn, MDB_dbi dbi, void *ctx);

/* Entries. A key has at least one byte. mdb_del with null data deletes all of the key's duplicates. */
int mdb_get(MDB_txn *txn, MDB_dbi dbi, MDB_val *key, MDB_val *data);
int mdb_put(MDB_txn *txn, MDB_dbi dbi, MDB_val *key, MDB_val *data, unsigned int flags);
int mdb_del(MDB_txn *txn, MDB_dbi dbi, MDB_val *key, MDB_val *data);

/* Cursors. Each keeps its place through changes. One that reads must be closed, before or after its
 * transaction ends, and can be renewed in another. Unless it is renewed, it keeps its place when its
 * transaction is reset and renewed. */
int mdb_cursor_open(MDB_txn *txn, MDB_dbi dbi, MDB_cursor **cursor);
int mdb_cursor_renew(MDB_txn *txn, MDB_cursor *cursor);
void mdb_cursor_close(MDB_cursor *cursor);
MDB_txn *mdb_cursor_txn(MDB_cursor *cursor);
MDB_dbi mdb_cursor_dbi(MDB_cursor *cursor);
/* With null data, a large value is neither read nor verified. */
int mdb_cursor_get(MDB_cursor *cursor, MDB_val *key, MDB_val *data, MDB_cursor_op op);
int mdb_cursor_put(MDB_cursor *cursor, MDB_val *key, MDB_val *data, unsigned int flags);
/* MDB_NEXT then gives the entry that followed. */
int mdb_cursor_del(MDB_cursor *cursor, unsigned int flags);
/* The duplicates of the current key. */
int mdb_cursor_count(MDB_cursor *cursor, size_t *count);

#ifdef __cplusplus
}
#endif

#endif
