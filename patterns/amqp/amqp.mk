# RabbitMQ and the inbox, with their tests.
