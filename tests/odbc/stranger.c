/* stranger.c - the least of an ODBC driver: it connects to a database that Troth does not know. */
#pragma GCC visibility push(default)
#include <sql.h>
#include <sqlext.h>
#pragma GCC visibility pop

#include <stdio.h>

/* NOLINTBEGIN: the signatures are ODBC's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

SQLRETURN SQLAllocHandle(SQLSMALLINT type, SQLHANDLE parent, SQLHANDLE *out)
{
    static char handle;
    *out = &handle;
    return SQL_SUCCESS;
}

SQLRETURN SQLFreeHandle(SQLSMALLINT type, SQLHANDLE handle)
{
    return SQL_SUCCESS;
}

SQLRETURN SQLDriverConnect(SQLHDBC handle, SQLHWND window, SQLCHAR *in, SQLSMALLINT in_size, SQLCHAR *out,
                           SQLSMALLINT room, SQLSMALLINT *out_size, SQLUSMALLINT prompt)
{
    return SQL_SUCCESS;
}

SQLRETURN SQLDisconnect(SQLHDBC handle)
{
    return SQL_SUCCESS;
}

SQLRETURN SQLGetInfo(SQLHDBC handle, SQLUSMALLINT what, SQLPOINTER out, SQLSMALLINT room, SQLSMALLINT *size)
{
    if (what != SQL_DBMS_NAME)
        return SQL_ERROR;
    snprintf(out, (size_t)room, "Stranger");
    return SQL_SUCCESS;
}
/* NOLINTEND */
