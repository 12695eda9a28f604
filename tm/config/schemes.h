/* schemes.h - which driver serves each kind of URL. */
#ifndef TROTH_TM_CONFIG_SCHEMES_H
#define TROTH_TM_CONFIG_SCHEMES_H

#include "tm/base/api.h"
#include "xa/base/fault.h"

struct scheme {
    const char *prefix;
    const char *module; /* The NAME of libtroth-NAME. */
    const char *needs;  /* What that is built with. */
    troth_dialect dialect;
};

/* NULL if no driver serves it. */
const struct scheme *scheme_of(const char *url, struct fault *fault);

#endif
