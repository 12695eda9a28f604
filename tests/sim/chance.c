/* chance.c - the seed, the crash points, and the record of a broken promise. */
#include "tests/sim/sim.h"

#include <inttypes.h>
#include <stdio.h>

static struct {
    struct plan plan;
    uint64_t state;
    bool calm;
    bool mishaps_over;
    unsigned mishap_odds;
    unsigned point_count;
    int64_t next_pause_ms;
    bool happened[MISHAP_COUNT];
    char violation[sizeof((struct result *)NULL)->violation];
} world;

/* SplitMix64. */
uint64_t sim_random(void)
{
    uint64_t z = world.state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

unsigned sim_below(unsigned limit)
{
    return (unsigned)((sim_random() >> 32) * limit >> 32);
}

bool sim_one_in(unsigned odds)
{
    return !world.calm && sim_below(odds) == 0;
}

void chance_reset(const struct plan *plan)
{
    world =
        (__typeof__(world)){.plan = *plan, .state = plan->seed * 0x2545f4914f6cdd1dU, .calm = !plan->random};
    world.mishap_odds = 20U << sim_below(plan->setting == SETTING_DIRECTORY ? 4 : 5);
}

enum setting sim_setting(void)
{
    return world.plan.setting;
}

bool mishap_fits(enum mishap mishap, enum setting setting)
{
    return mishap < MISHAP_FAILED_SYNC || (mishap < MISHAP_LOST_REPLY) == (setting == SETTING_DIRECTORY);
}

static enum mishap choose_mishap(void)
{
    for (;;) {
        enum mishap mishap = (enum mishap)sim_below(MISHAP_COUNT);
        if (mishap_fits(mishap, world.plan.setting))
            return mishap;
    }
}

void sim_calm_down(void)
{
    world.calm = world.mishaps_over = true;
    heap_stop_failing();
    disk_stop_failing();
    registry_stop_failing();
}

void sim_pause_next(int64_t duration_ms)
{
    world.next_pause_ms = duration_ms;
}

static int64_t take_pause_ms(void)
{
    int64_t duration_ms = world.next_pause_ms != 0 ? world.next_pause_ms : sim_below(2500);
    world.next_pause_ms = 0;
    return duration_ms;
}

static void strike(enum mishap mishap, const char *where)
{
    sim_trace("mishap %d at point %u, %s", (int)mishap, world.point_count - 1, where);
    world.happened[mishap] = true;
    world.calm = false;
    switch (mishap) {
    case MISHAP_KILL:
        process_kill(process_current());
        break;
    case MISHAP_POWER_LOSS:
        disk_lose_power();
        process_kill_all();
        break;
    case MISHAP_SERVER_CRASH:
        for (unsigned server = 0, chosen = sim_below(SERVER_COUNT); server < SERVER_COUNT; server++) {
            if (!world.plan.random || server == chosen)
                server_crash(server, sim_below(1500));
        }
        break;
    case MISHAP_LOSE_CONNECTIONS:
        servers_release(process_current(), sim_one_in(2));
        break;
    case MISHAP_BLACK_HOLE:
        servers_black_hole(process_current());
        break;
    case MISHAP_FREEZE:
        process_freeze(sim_below(2500));
        break;
    case MISHAP_STALLED_STANDBY:
        standby_stall(sim_one_in(2) ? sim_below(2500) : 20000);
        break;
    case MISHAP_FAILOVER:
        standby_promote();
        break;
    case MISHAP_FAILED_SYNC:
        disk_fail_next_sync();
        break;
    case MISHAP_DISK_FULL:
        disk_fill_up();
        break;
    case MISHAP_LOST_REPLY:
        registry_lose_next_reply();
        break;
    case MISHAP_OUTAGE:
        registry_go_down(sim_below(2500));
        break;
    case MISHAP_CUT_OFF:
        registry_cut_off(process_current(), sim_below(2500));
        break;
    case MISHAP_LONG_PAUSE:
        registry_cut_off(process_current(), 0);
        process_freeze(take_pause_ms());
        break;
    default:
        heap_fail_soon();
    }
}

void sim_point(const char *what)
{
    if (world.mishaps_over)
        return;
    unsigned point = world.point_count++;
    for (unsigned i = 0; i < world.plan.planned_count; i++) {
        if (world.plan.planned[i].point == point)
            strike(world.plan.planned[i].mishap, what);
    }
    if (world.next_pause_ms != 0)
        strike(MISHAP_LONG_PAUSE, what);
    else if (world.plan.random && sim_below(world.mishap_odds) == 0)
        strike(choose_mishap(), what);
}

unsigned sim_point_count(void)
{
    return world.point_count;
}

bool sim_happened(enum mishap mishap)
{
    return world.happened[mishap];
}

void sim_trace(const char *format, ...)
{
    if (!world.plan.traces)
        return;
    va_list args;
    va_start(args, format);
    printf("%7" PRId64 " ms  process %-2d  ", os_now_ms(), process_current());
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

void sim_violate(const char *format, ...)
{
    if (world.violation[0] != '\0')
        return;
    va_list args;
    va_start(args, format);
    line_vformat(world.violation, sizeof world.violation, format, args);
    va_end(args);
    sim_trace("VIOLATION: %s", world.violation);
}

const char *sim_violation(void)
{
    return world.violation;
}
