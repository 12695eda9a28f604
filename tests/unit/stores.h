/* stores.h - a scratch decisions directory, with one store that decides and one that looks on. */
#ifndef TROTH_TESTS_STORES_H
#define TROTH_TESTS_STORES_H

#include "tests/support/testing.h"
#include "tm/store/store.h"

struct stores {
    char directory[SCRATCH_PATH_SIZE];
    struct store *writer; /* NULL while it is not running. */
    uint64_t owner;       /* The writer's latest. */
    struct store *onlooker;
    struct survey survey;
    struct fault fault;
};

int stores_set_up(void **state); /* Starts the writer. */
int stores_tear_down(void **state);
#define stores_test(function) cmocka_unit_test_setup_teardown(function, stores_set_up, stores_tear_down)

void writer_start(struct stores *f);
void writer_crash(struct stores *f);
void writer_close(struct stores *f);

/* These two assert nothing, so any thread may call them. */
enum store_write writer_decide(const struct stores *f, uint64_t sequence);
void writer_finish(const struct stores *f, uint64_t sequence);
/* Decide 1 to `count`, and leave them open. */
void writer_decide_many(const struct stores *f, uint64_t count);

/* A fresh survey by the onlooker, which lasts until the next. */
const struct log_state *look(struct stores *f);
const struct log_state *revoke_and_look(struct stores *f);
/* The writer's latest owner, in the latest survey. */
const struct owner *surveyed_owner(const struct stores *f);
/* The latest survey has decisions 1 to `count` of that owner, and no others. */
void assert_decided(const struct stores *f, uint64_t count);

const char *slot_file(const struct stores *f, unsigned number);
int64_t slot_size(const struct stores *f, unsigned number); /* -1 if there is none. */

#endif
