# The outbox and its relay, with their tests.
troth_HEADERS += patterns/troth/outbox.h patterns/troth/outbox_mysql.h patterns/troth/outbox_pq.h
