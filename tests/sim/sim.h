/*
 * sim.h - a world in which the real protocol, log and recovery code run against fake servers, a fake disk or
 * registry, and a fake clock. Threads are fibers, and every choice comes from one seed, so any run can be
 * repeated exactly.
 */
#ifndef TROTH_TESTS_SIM_H
#define TROTH_TESTS_SIM_H

#include "xa/base/os.h"
#include "xa/driver.h"

/* Where the decisions are kept, and whether transactions span processes. */
enum setting {
    SETTING_DIRECTORY,
    SETTING_ETCD,
    SETTING_TABLE,
    SETTING_ETCD_SUBORDINATES,
    SETTING_TABLE_SUBORDINATES,
    SETTING_COUNT,
};

/* What can go wrong at a crash point. Those before MISHAP_LOSE_CONNECTIONS are the crashes. */
enum mishap {
    MISHAP_KILL,       /* The process that reached the point. */
    MISHAP_POWER_LOSS, /* All processes, and whatever was not synced. */
    MISHAP_SERVER_CRASH,
    MISHAP_LOSE_CONNECTIONS,
    MISHAP_BLACK_HOLE,
    MISHAP_FREEZE,
    MISHAP_NO_MEMORY,
    MISHAP_STALLED_STANDBY,
    MISHAP_FAILOVER,
    MISHAP_FAILED_SYNC, /* These two need a directory, */
    MISHAP_DISK_FULL,
    MISHAP_LOST_REPLY, /* and the rest a registry. */
    MISHAP_OUTAGE,
    MISHAP_CUT_OFF,    /* From the registry alone. */
    MISHAP_LONG_PAUSE, /* The process is taken for dead, and then wakes. */
    MISHAP_COUNT,
};

enum { MOST_PLANNED = 2, SERVER_COUNT = 3 };

struct plan {
    uint64_t seed;
    bool random; /* Otherwise the fixed scenario, in which nothing goes wrong but what is listed. */
    unsigned planned_count;
    struct {
        unsigned point;
        enum mishap mishap;
    } planned[MOST_PLANNED];
    bool traces;
    enum setting setting;
};

/* How often the rarer things happened, so that a test can see that they did. */
struct sightings {
    uint64_t committed, rolled_back, in_doubt, recovered, late_prepares, false_oks, returned_rollbacks;
    uint64_t cut_waits, lost_in_failover, restored_commits, restored_unprovable;
    uint64_t merged_commits, merged_refusals, merged_in_doubt, cancelled_submissions;
    uint64_t torn_writes, grown_slots, unprovable, healed;
    uint64_t late_writes, refused_leases, last_resource_commits, refused_drafts;
    uint64_t subordinate_commits, nested_commits, subordinates_in_doubt, late_subordinates,
        second_subordinates, missing_votes;
};

struct result {
    unsigned point_count;
    char violation[1280]; /* Empty if every promise was kept. */
};

/* scenario.c */
struct result simulate(const struct plan *plan);
extern struct sightings sightings;

/* chance.c */
void chance_reset(const struct plan *plan);
enum setting sim_setting(void);
bool mishap_fits(enum mishap mishap, enum setting setting);
uint64_t sim_random(void);
unsigned sim_below(unsigned limit);
/* True one time in `odds`, but never while the world is calm. */
bool sim_one_in(unsigned odds);
void sim_calm_down(void);                 /* No more mishaps. */
void sim_pause_next(int64_t duration_ms); /* A long pause for the process that next reaches a crash point. */
void sim_point(const char *what);
unsigned sim_point_count(void);
PRINTF_LIKE(1, 2) void sim_trace(const char *format, ...);
PRINTF_LIKE(1, 2) void sim_violate(const char *format, ...);
const char *sim_violation(void);
bool sim_happened(enum mishap mishap);

/* fibers.c: processes and their threads. The caller of simulate() is process 0, which never dies. */
enum { MOST_PROCESSES = 64 };
void fibers_reset(void);
int process_start(void *(*run)(void *), void *argument); /* It exits when `run` returns. */
int process_current(void);
bool process_is_alive(int process);
void process_wait(int process);
void process_freeze(int64_t duration_ms);
void process_kill(int process);
void process_kill_all(void);
void fiber_wait(const void *channel, int64_t deadline_ms);
void fiber_wake(const void *channel);
void calendar_advance(int64_t duration_s); /* The monotonic clock stays. */

/* heap.c */
size_t heap_release(int process); /* Returns how many blocks it still had. */
void heap_fail_soon(void);
void heap_stop_failing(void);

/* fake_disk.c */
void disk_reset(void);
void disk_release(int process);
void disk_lose_power(void);
void disk_fail_next_sync(void);
void disk_fill_up(void);
void disk_stop_failing(void);
void disk_damage_one_block(void);
void disk_back_up(void);
void disk_restore_backup(void); /* As new files. With no backup, the directory is simply lost. */

/* fake_registry.c */
void registry_reset(void);
void registry_release(int process, bool silently);
void registry_see_crash(unsigned server);
void registry_lose_next_reply(void);
void registry_go_down(int64_t duration_ms);
void registry_cut_off(int process, int64_t duration_ms); /* It is absent at once. */
void registry_stop_failing(void);

/* fake_map.c */
void registry_back_up(void);
enum restore {
    RESTORE_ELSEWHERE, /* Running processes keep the original. */
    RESTORE_AT_ONCE,
    RESTORE_AFTER_OUTAGE,
    RESTORE_COUNT,
};
void registry_restore_backup(enum restore how); /* With no backup, it is created again, empty. */
void registry_expire_outcomes(void); /* A real one waits until there are enough to be worth a write. */
/* The kind of an entry that should not outlast its process and recovery, or 0. */
char registry_find_stray(void);

/* fake_server.c: a PostgreSQL, a MariaDB and a MySQL, with their known misbehaviour. */
enum write_fate { WRITE_OPEN, WRITE_COMMITTED, WRITE_UNDONE };
void servers_reset(void);
void servers_release(int process, bool silently);
void servers_black_hole(int process);
void server_crash(unsigned server, int64_t down_ms);
/* PostgreSQL has a synchronous standby. While it is stalled, each wait for it is cut short. */
void standby_stall(int64_t duration_ms);
bool standby_lacks_a_commit(void);
void standby_promote(void);
/* Restoring brings back the branches that were prepared at the backup. */
void server_back_up(unsigned server);
void servers_restore_backup(void);
/* Whether a branch came back that recovery had every reason to take for finished for good. */
bool servers_revived_a_branch(void);
int64_t servers_advance(int64_t now_ms); /* Returns when something next happens. */
void servers_add_foreign_branches(void);
bool servers_keep_foreign_branches(void);
/* Whether a branch of ours is prepared, or about to be. */
bool servers_hold_locks(void);
bool servers_hold_locks_of_the_dead(void);

/* fake_driver.c */
extern const struct rm_driver fake_driver;
/* The application's own statement, for transaction number `transfer`. */
void fake_write(void *handle, unsigned transfer);

/* oracle.c: what the application was told, against what the servers did. */
enum { MOST_TRANSFERS = 512 };
enum claim_made { CLAIM_NONE, CLAIM_COMMITTED, CLAIM_ROLLED_BACK };
void oracle_reset(void);
unsigned oracle_transfer(const char *id); /* A new one, unless the id is known. */
const char *oracle_id(unsigned transfer);
unsigned oracle_transfer_count(void);
void oracle_wrote(unsigned transfer);
void oracle_exported(unsigned transfer);
void oracle_joined(unsigned subordinate);
void oracle_accepted(unsigned superior, unsigned subordinate); /* From now on they share one fate. */
void oracle_finished(unsigned transfer, enum write_fate fate);
void oracle_uncommit(unsigned transfer); /* A server has lost the commit of its branch. */
void oracle_claim(unsigned transfer, enum claim_made claim);
/* A batch that may merge. It can run in several transactions, and must commit in the one that it is told of,
 * or none. */
#define MEMBER_SQL "UPDATE member "
unsigned oracle_member(void);
void oracle_member_ran(unsigned member, unsigned transfer);
void oracle_member_told(unsigned member, enum claim_made claim, const char *id);
void oracle_check_all_finished(void);

#endif
