#include "xa/embed.h"

#include "xa/route.h"

static bool is_used(const struct opening *opening)
{
    return opening->driver->embedding != NULL && opening->driver->embedding->is_used(opening->rmid);
}

bool embed_open(struct opening *opening, struct fault *fault)
{
    const struct rm_embedding *embedding = opening->driver->embedding;
    if (embedding == NULL)
        return true;
    opening->registers &= !*embedding->needs_xa_start;
    return embedding->open(opening->rmid, &opening->url, fault);
}

void embed_close(const struct opening *opening)
{
    if (is_used(opening))
        opening->driver->embedding->close(opening->rmid);
}

bool embed_enter(const struct opening *opening, struct fault *fault)
{
    return !is_used(opening) || opening->driver->embedding->enter(opening->rmid, fault);
}

void embed_detach(const struct opening *opening)
{
    if (is_used(opening))
        opening->driver->embedding->detach(opening->rmid);
}

/* A switch that registers cannot tell whether the thread is in a transaction, so statements must fail. */
void embed_attach(struct opening *opening)
{
    if (!is_used(opening) || ((opening->registers || opening->has_lost_branch) && opening->working == NULL))
        return;
    void *handle = opening->working != NULL ? rm_handle(opening->working->rm) : route_idle_handle(opening);
    opening->driver->embedding->attach(opening->rmid, handle);
}
