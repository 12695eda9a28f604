/* fake_map.h - what a fake registry holds, and the writes that are on their way to it. */
#ifndef TROTH_TESTS_SIM_FAKE_MAP_H
#define TROTH_TESTS_SIM_FAKE_MAP_H

#include "tests/sim/sim.h"
#include "tm/store/shared/registry.h"

struct map;
struct flight;

void maps_reset(void);
struct map *map_current(void); /* The one that a process finds if it starts now. */
uint64_t map_identity(const struct map *map);
bool map_has_lease(struct map *map, uint64_t owner);
bool map_read(struct map *map, const struct entry_key *only, enum certainty certainty, entry_fn *take,
              void *context);

/* A write that does not `last` can be glimpsed until `due_ms`, and is then taken back, as by a failover. */
struct flight *map_send(struct map *map, const struct write *write, int64_t due_ms, bool lasts);
bool flight_has_ended(const struct flight *flight, enum write_result *result); /* WRITE_UNKNOWN till then. */
void flight_abandon(struct flight *flight);                                    /* It may still land. */
void maps_advance(void);                                                       /* Land what is due. */
void maps_drop_writes(void);

/* An entry to be written from within a branch, by a statement that is DRAFT_SQL and then its number. */
#define DRAFT_SQL "draft "
enum { NO_DRAFT = -1 };
int map_draft(struct map *map, struct entry_key key, const struct buffer *body);
bool draft_take_lease(int draft); /* False if there is none. */
void draft_end(int draft, bool commit);

#endif
