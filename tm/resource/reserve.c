#include "tm/resource/reserve.h"

#include "xa/base/macros.h"

enum { STUCK_MS = 500, LONGEST_WAIT_MS = 2000 };

static bool is_stuck(const struct reserve *reserve)
{
    return reserve->is_taken && os_now_ms() >= reserve->taken_at_ms + STUCK_MS;
}

bool reserve_take(struct reserve *reserve)
{
    int64_t give_up_ms = os_now_ms() + LONGEST_WAIT_MS;
    os_lock(&reserve->lock);
    while (reserve->is_taken && !is_stuck(reserve) && os_now_ms() < give_up_ms)
        os_wait(&reserve->lock, LESSER(reserve->taken_at_ms + STUCK_MS, give_up_ms));
    bool is_ours = !reserve->is_taken;
    if (is_ours) {
        reserve->is_taken = true;
        reserve->taken_at_ms = os_now_ms();
    }
    os_unlock(&reserve->lock);
    return is_ours;
}

void reserve_give_back(struct reserve *reserve)
{
    os_lock(&reserve->lock);
    reserve->is_taken = false;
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
