/*
 * password.c - gives a libpq handle the password of the moment.
 *
 * PQreset logs in with the password that the handle was made with, and the handle cannot be replaced, since
 * the application may have kept it. So it is made with the longest password that we allow, and each real one
 * is written over that, at the address that PQpass gives.
 */
#include "drivers/postgresql/connection.h"

#include <stdlib.h>
#include <string.h>

/* The options that choose a line of libpq's password file. */
enum { HOST, ADDRESS, PORT, PLACE_COUNT };

/* libpq reads its password file before it checks the options, so a bad one stops it short of the network. */
static PGconn *look_up(const char *url, char *const place[PLACE_COUNT])
{
    const char *const keys[] = {"dbname", "host", "hostaddr", "port", "sslmode", NULL};
    /* An empty port means the default in a list, but alone it would not override the URL's list. */
    const char *port = place[PORT] != NULL && place[PORT][0] == '\0' ? "5432" : place[PORT];
    const char *const values[] = {url, place[HOST], place[ADDRESS], port, "do not connect", NULL};
    return PQconnectStartParams(keys, values, 1);
}

static char *value_of(const PQconninfoOption *options, const char *key)
{
    while (options->keyword != NULL && strcmp(options->keyword, key) != 0)
        options++;
    return options->val;
}

/* Take the first host off the lists, which libpq has as text with commas. Whether any is left. */
static bool drop_first_host(char *lists[PLACE_COUNT])
{
    bool has_more = false;
    for (size_t i = 0; i < PLACE_COUNT; i++) {
        char *comma = lists[i] == NULL ? NULL : strchr(lists[i], ',');
        lists[i] = comma == NULL ? lists[i] : comma + 1;
        has_more |= comma != NULL;
    }
    return has_more;
}

static bool suits_every_host(const char *url, PGconn *first)
{
    PQconninfoOption *options = PQconninfo(first);
    if (options == NULL)
        return false;
    char *lists[] = {value_of(options, "host"), value_of(options, "hostaddr"), value_of(options, "port")};
    bool suits = true;
    while (suits && drop_first_host(lists)) {
        PGconn *next = look_up(url, lists);
        suits = next != NULL && strcmp(PQpass(next), PQpass(first)) == 0;
        PQfinish(next);
    }
    PQconninfoFree(options);
    return suits;
}

bool pq_choose_password(struct pq_conn *conn, char **chosen)
{
    const char *fetched = password_or(&conn->sql.password, NULL);
    if (fetched != NULL)
        return (*chosen = strdup(fetched)) != NULL;
    PGconn *first = look_up(conn->url.data, (char *[PLACE_COUNT]){0});
    if (first == NULL)
        return false;
    bool has_one = strlen(PQpass(first)) < PASSWORD_SIZE &&
                   (conn->password_room != NULL || suits_every_host(conn->url.data, first));
    *chosen = has_one ? strdup(PQpass(first)) : NULL;
    PQfinish(first);
    return !has_one || *chosen != NULL;
}

char *pq_make_password_filler(void)
{
    char *filler = calloc(1, PASSWORD_SIZE);
    return filler == NULL ? NULL : memset(filler, '*', PASSWORD_SIZE - 1);
}

void pq_find_password_room(struct pq_conn *conn)
{
    char *room = PQpass(conn->handle);
    conn->password_room = strlen(room) == PASSWORD_SIZE - 1 ? room : NULL;
}

void pq_set_password(struct pq_conn *conn, const char *password)
{
    if (conn->password_room != NULL && password != NULL)
        memcpy(conn->password_room, password, strlen(password) + 1);
}
