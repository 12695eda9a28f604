/* scenario.c - one run: applications and recoveries amid mishaps, then calm, and then the reckoning. */
#include "tests/sim/actors.h"
#include "tests/sim/errands.h"
#include "tm/store/shared/registry.h"
#include "tm/store/state.h"

#include <string.h>

enum { MOST_ACTORS = 4, HEALING_MS = 36000, TAKEOVER_MS = 10000, RECOVER_ATTEMPTS = 3, POLL_MS = 50 };

struct sightings sightings;

/* The log was taken away or replaced, so branches may rightly stay unprovable. */
static bool log_was_tampered_with;

static struct command recover(bool adopts_first)
{
    struct command command = {.adopts_first = adopts_first, .result = TROTH_ESYSTEM};
    process_wait(process_start(run_recover, &command));
    return command;
}

static bool has_registry(void)
{
    return sim_setting() != SETTING_DIRECTORY;
}

/* A coordinator that wraps its log, a recovery, and a second coordinator that recovers as it opens. */
static void run_fixed_scenario(void)
{
    struct application first = {.thread_count = 1, .transfer_count = 3};
    struct application second = {.thread_count = 1, .transfer_count = 1};
    process_wait(process_start(run_application, &first));
    (void)recover(false);
    process_wait(process_start(run_application, &second));
}

/* A coordinator beside a process that is its subordinate, or else only takes over; a recovery; a latecomer.
 */
static void run_fixed_shared_scenario(void)
{
    struct application neighbour = {.subordinate_thread_count = 1};
    struct application coordinator = {.thread_count = 1, .transfer_count = has_subordinates() ? 2 : 3};
    struct application latecomer = {.thread_count = 1, .transfer_count = !has_subordinates()};
    int process = process_start(run_application, &neighbour);
    process_wait(process_start(run_application, &coordinator));
    os_sleep_ms(500); /* The neighbour has noticed by then. */
    errands_close();
    process_wait(process);
    (void)recover(false);
    process_wait(process_start(run_application, &latecomer));
}

static void back_up_store(void)
{
    if (has_registry())
        registry_back_up();
    else
        disk_back_up();
}

static void restore_store(enum restore how)
{
    if (has_registry())
        registry_restore_backup(how);
    else
        disk_restore_backup();
}

static void meddle_with_log(void)
{
    if (sim_one_in(8))
        disk_damage_one_block();
    if (!sim_one_in(8))
        return;
    log_was_tampered_with = true;
    if (!sim_one_in(4))
        back_up_store();
    enum restore how = (enum restore)sim_below(RESTORE_COUNT);
    os_sleep_ms(sim_below(how == RESTORE_AFTER_OUTAGE ? 1500 : 60)); /* Time to be revoked. */
    restore_store(how);
    sim_trace("the store is lost, or replaced by a backup");
}

/* Subordinates serve for as long as any root may call on them. */
static void wait_for_roots(const int *processes, const struct application *applications, unsigned count)
{
    for (unsigned i = 0; has_subordinates() && i < count; i++) {
        while (process_is_alive(processes[i]) && !applications[i].finished && sim_violation()[0] == '\0')
            os_sleep_ms(POLL_MS);
    }
    errands_close();
}

static void run_random_scenario(void)
{
    struct application applications[MOST_ACTORS];
    struct command commands[MOST_ACTORS];
    int processes[MOST_ACTORS];
    unsigned count = 1U + has_subordinates() + sim_below(MOST_ACTORS - 1);
    for (unsigned i = 0; i < count; i++) {
        int64_t start_after_ms = sim_below(i * 40 + 1);
        bool only_serves = has_subordinates() && i == 1;
        applications[i] = (struct application){
            .thread_count = only_serves ? 0 : 1U + sim_one_in(3) + sim_one_in(8),
            .transfer_count = 1 + sim_below(3),
            .start_after_ms = start_after_ms,
            .linger_ms = sim_one_in(8) ? 1500 : 0,
            .subordinate_thread_count = has_subordinates() ? only_serves + sim_below(2) : 0,
        };
        commands[i] = (struct command){.start_after_ms = start_after_ms};
        processes[i] = i > 0 && !only_serves && sim_one_in(2)
                           ? process_start(run_recover, &commands[i])
                           : process_start(run_application, &applications[i]);
    }
    os_sleep_ms(sim_below(60));
    if (sim_one_in(4))
        server_back_up(sim_below(SERVER_COUNT));
    meddle_with_log();
    if (sim_one_in(8)) {
        os_sleep_ms(sim_below(1000));
        servers_restore_backup();
    }
    wait_for_roots(processes, applications, count);
    for (unsigned i = 0; i < count; i++)
        process_wait(processes[i]);
}

/* A paused process is revoked, and wakes to find that a restore has brought its lease back. */
static void run_revival_scenario(void)
{
    struct application sleeper = {.thread_count = 2, .transfer_count = 3};
    struct application neighbour = {.linger_ms = 1000, .subordinate_thread_count = has_subordinates()};
    int processes[] = {process_start(run_application, &sleeper), process_start(run_application, &neighbour)};
    os_sleep_ms(sim_below(20));
    log_was_tampered_with = true;
    back_up_store();
    sim_pause_next(3000 + sim_below(500));
    os_sleep_ms(1000);
    restore_store(RESTORE_AFTER_OUTAGE);
    sim_trace("the store is replaced by a backup");
    wait_for_roots(processes, &sleeper, 1);
    process_wait(processes[0]);
    process_wait(processes[1]);
}

/* With no operator at all, one running process must free every lock. */
static void run_healing_scenario(void)
{
    struct application survivor = {1, 2, .linger_ms = 2 * (int64_t)HEALING_MS,
                                   .subordinate_thread_count = has_subordinates()};
    struct application neighbour = {2, 2, .start_after_ms = sim_below(40)};
    int process = process_start(run_application, &survivor);
    process_wait(process_start(run_application, &neighbour));
    errands_close();
    os_sleep_ms(100);
    sim_calm_down();
    standby_stall(0);
    os_sleep_ms(TAKEOVER_MS);
    /* A branch that a restarting server brings back gives no sign, and waits for the periodic pass. */
    bool was_late = has_registry() && !sim_happened(MISHAP_SERVER_CRASH) && !sim_happened(MISHAP_FAILOVER) &&
                    servers_hold_locks_of_the_dead();
    os_sleep_ms(HEALING_MS - TAKEOVER_MS);
    bool may_be_unprovable = sim_happened(MISHAP_FAILED_SYNC) || servers_revived_a_branch();
    if (process_is_alive(process) && survivor.opened && !may_be_unprovable) {
        sightings.healed++;
        if (servers_hold_locks())
            sim_violate("a running process left a branch prepared");
        if (was_late)
            sim_violate("a running process was slow to take over from a dead one");
    }
    if (process_is_alive(process))
        process_kill(process);
}

/* Returns false if recovery has a right to leave something. */
static bool recover_fully(void)
{
    struct command command = recover(false);
    for (int attempt = 1; attempt < RECOVER_ATTEMPTS && command.result != TROTH_OK && !log_was_tampered_with;
         attempt++) {
        os_sleep_ms(1500);
        command = recover(false);
    }
    /* What a failed sync left in the cache alone can read as damage once it is gone. */
    bool excused = log_was_tampered_with || (command.saw_damage && sim_happened(MISHAP_FAILED_SYNC));
    excused |= command.saw_revived_branch && servers_revived_a_branch();
    sightings.restored_unprovable += command.saw_revived_branch;
    if (command.result != TROTH_OK && !excused)
        sim_violate("recovery cannot finish: %s", command.last_finding);
    if (command.result == TROTH_OK && servers_hold_locks() && !log_was_tampered_with)
        sim_violate("recovery reported success, and left a branch prepared");
    return command.result == TROTH_OK && !log_was_tampered_with;
}

static void restart_servers(void)
{
    for (unsigned server = 0; server < SERVER_COUNT; server++)
        server_crash(server, 0);
}

/* Outcomes expire, and the next process to open drops them. Until then they cover for a lost decision. */
static void let_a_day_pass(void)
{
    calendar_advance(OUTCOME_KEPT_S + 1);
    registry_expire_outcomes();
    process_wait(process_start(run_application, &(struct application){0}));
}

/* Recovery must not call a commit finished that the standby lacks, since it is about to be promoted. */
static void end_the_stall(void)
{
    if (standby_lacks_a_commit() && recover(false).result == TROTH_OK && standby_lacks_a_commit() &&
        !log_was_tampered_with)
        sim_violate("recovery reported success, with a commit that a failover would take back");
    if (sim_below(2) == 0)
        standby_promote();
    standby_stall(0);
    os_sleep_ms(1);
}

static void reckon(void)
{
    sim_calm_down();
    if (has_registry()) /* The dead are absent by then, and late writes have landed. */
        os_sleep_ms((int64_t)PRESENCE_S * 1000);
    end_the_stall();
    /* An operator who copies the log when nothing is running may adopt it. */
    if (sim_below(16) == 0 && !log_was_tampered_with) {
        os_sleep_ms(5000);
        back_up_store();
        restore_store(RESTORE_AT_ONCE);
        (void)recover(true);
    }
    bool whole = recover_fully();
    os_sleep_ms(1500); /* MariaDB has flushed its rollbacks by then. */
    if (sim_below(8) == 0)
        let_a_day_pass();
    restart_servers();
    servers_restore_backup();
    whole = recover_fully() && whole;
    if (sim_below(8) == 0)
        process_wait(process_start(run_lookups, NULL));
    if (!servers_keep_foreign_branches())
        sim_violate("someone else's branch was finished");
    if (!whole)
        return;
    oracle_check_all_finished();
    if (!has_registry() && count_decisions() != 0)
        sim_violate("a decision is kept for ever");
    if (registry_find_stray() != '\0')
        sim_violate("an entry of kind %c is kept for ever", registry_find_stray());
}

struct result simulate(const struct plan *plan)
{
    chance_reset(plan);
    fibers_reset();
    disk_reset();
    registry_reset();
    servers_reset();
    oracle_reset();
    actors_reset();
    servers_add_foreign_branches();
    log_was_tampered_with = false;

    if (!plan->random && has_registry())
        run_fixed_shared_scenario();
    else if (!plan->random)
        run_fixed_scenario();
    else if (sim_one_in(has_registry() ? 32 : 64))
        run_healing_scenario();
    else if (has_registry() && sim_one_in(32))
        run_revival_scenario();
    else
        run_random_scenario();
    if (sim_violation()[0] == '\0')
        reckon();
    sim_calm_down();
    process_kill_all();

    struct result result = {.point_count = sim_point_count()};
    memcpy(result.violation, sim_violation(), strlen(sim_violation()));
    return result;
}
