#include "tm/resource/reserve.h"

#include "xa/base/macros.h"

enum { STUCK_MS = 500, LONGEST_WAIT_MS = 2000, QUIET_MS = 100 };

static bool is_stuck(const struct reserve *reserve)
{
    return reserve->is_taken && os_now_ms() >= reserve->taken_at_ms + STUCK_MS;
}

static void take(struct reserve *reserve, bool is_needed)
{
    reserve->is_taken = true;
    reserve->is_needed = is_needed;
    reserve->taken_at_ms = os_now_ms();
}

bool reserve_take(struct reserve *reserve)
{
    int64_t give_up_ms = os_now_ms() + LONGEST_WAIT_MS;
    os_lock(&reserve->lock);
    reserve->waiter_count++;
    while (reserve->is_taken && !is_stuck(reserve) && os_now_ms() < give_up_ms)
        os_wait(&reserve->lock, LESSER(reserve->taken_at_ms + STUCK_MS, give_up_ms));
    reserve->waiter_count--;
    bool is_ours = !reserve->is_taken;
    if (is_ours)
        take(reserve, true);
    os_unlock(&reserve->lock);
    return is_ours;
}

bool reserve_take_if_idle(struct reserve *reserve)
{
    os_lock(&reserve->lock);
    bool is_ours = !reserve->is_taken && reserve->waiter_count == 0 && os_now_ms() >= reserve->idle_from_ms &&
                   rm_is_open(reserve->rm);
    if (is_ours)
        take(reserve, false);
    os_unlock(&reserve->lock);
    return is_ours;
}

void reserve_give_back(struct reserve *reserve)
{
    os_lock(&reserve->lock);
    reserve->is_taken = false;
    if (reserve->is_needed)
        reserve->idle_from_ms = os_now_ms() + QUIET_MS;
    os_wake_all(&reserve->lock);
    os_unlock(&reserve->lock);
}

bool reserve_notice_loss(struct reserve *reserve)
{
    os_lock(&reserve->lock);
    bool is_lost = !reserve->is_in_doubt && !reserve->is_taken &&
                   (!rm_is_open(reserve->rm) || rm_is_broken(reserve->rm));
    if (is_lost)
        reserve->is_in_doubt = true;
    os_unlock(&reserve->lock);
    return is_lost;
}

void reserve_interrupt(struct reserve *reserve)
{
    os_lock(&reserve->lock);
    if (is_stuck(reserve))
        rm_cut(reserve->rm);
    os_unlock(&reserve->lock);
}
