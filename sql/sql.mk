# Troth's own SQL for each kind of server. The libraries and the command each link a copy.
noinst_LTLIBRARIES += libsql.la
libsql_la_SOURCES = \
	sql/db.c sql/db.h \
	sql/dialect.c sql/dialect.h \
	sql/mysql.c \
	sql/postgresql.c
