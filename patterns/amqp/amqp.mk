# RabbitMQ and the inbox, with their tests.
troth_HEADERS += patterns/troth/inbox.h
