#include "tm/config/schemes.h"

#include <string.h>
#include <strings.h>

static const struct scheme schemes[] = {
    {"postgresql://", "pq", "libpq", TROTH_DIALECT_POSTGRESQL},
    {"postgres://", "pq", "libpq", TROTH_DIALECT_POSTGRESQL},
    {"mysql://", "mysql", "libmariadb or libmysqlclient", TROTH_DIALECT_MYSQL},
    {"mariadb://", "mysql", "libmariadb or libmysqlclient", TROTH_DIALECT_MYSQL},
    {"odbc:", "odbc", "unixODBC", TROTH_DIALECT_NONE},
};

const struct scheme *scheme_of(const char *url, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncasecmp(url, schemes[i].prefix, strlen(schemes[i].prefix)) == 0)
            return &schemes[i];
    }
    fault_set(fault, FAULT_PERMANENT,
              "url must start with postgresql://, postgres://, mysql://, mariadb:// or odbc:");
    return NULL;
}
