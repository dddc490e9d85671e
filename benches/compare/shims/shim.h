/* One interface over Berkeley DB and WiredTiger, whose methods are members of large structs.
 * src/engines/shimmed.rs declares the same table. */

#include <stdbool.h>
#include <stddef.h>

/* A function returns 0, one of these, or the library's own error. */
enum { SHIM_ABSENT = -1, SHIM_RETRY = -2 };

/* What a function returns in one lasts until the next call on the session. */
struct bytes {
    const void *data;
    size_t len;
};

struct shim {
    const char *(*version)(void);
    const char *(*describe)(int error);
    int (*open)(const char *dir, size_t cache, bool synced, bool read_only, void **store);
    int (*checkpoint)(void *store);
    int (*close)(void *store);

    /* A session has one cursor, and is used by one thread at a time. */
    int (*attach)(void *store, void **session);
    void (*detach)(void *session);
    /* Gives up the cursor's position, and the locks or pages that it holds. */
    int (*rest)(void *session);

    int (*get)(void *session, struct bytes key, struct bytes *value);
    /* Moves to the first key that is not less than `*key`. */
    int (*seek)(void *session, struct bytes *key, struct bytes *value);
    /* From rest, it starts at an end. `far` promises many more steps. */
    int (*step)(void *session, bool forwards, bool far, struct bytes *key, struct bytes *value);

    int (*begin)(void *session, bool appends);
    int (*commit)(void *session);
    /* Outside a transaction it commits by itself. */
    int (*put)(void *session, struct bytes key, struct bytes value);
    int (*remove)(void *session, struct bytes key);
    /* Neither bound is a stored key. */
    int (*remove_between)(void *session, struct bytes start, struct bytes end);
    int (*compact)(void *session);
};

#define TRY(call) \
    do { \
        int code_ = (call); \
        if (code_ != 0) \
            return translate(code_); \
    } while (0)
