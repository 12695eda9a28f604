#include "tm/store/directory/directory.h"

#include <stdlib.h>
#include <string.h>

static void destroy(struct store *store)
{
    struct directory *directory = (struct directory *)store;
    slot_close(&directory->own);
    buffer_release(&directory->queued);
    group_release(&directory->group);
    array_release(&directory->seen);
    os_lock_destroy(&directory->lock);
    free(directory->path);
    free(directory);
}

static const struct store_ops directory_ops = {
    .claim = own_claim,
    .enroll = own_enroll,
    .decide = own_decide,
    .progress = own_progress,
    .close_gap = own_close_gap,
    .holds = own_holds,
    .survey = directory_survey,
    .amend = directory_amend,
    .has_news = directory_has_news,
    .adopt = directory_adopt,
    .resign = own_resign,
    .destroy = destroy,
};

struct store *directory_store_create(const char *path)
{
    struct directory *directory = calloc(1, sizeof *directory);
    if (directory == NULL || (directory->path = strdup(path)) == NULL) {
        free(directory);
        return NULL;
    }
    directory->store.ops = &directory_ops;
    directory->failed_slot = NO_SLOT;
    os_lock_init(&directory->lock);
    return &directory->store;
}
