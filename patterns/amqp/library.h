/* library.h - rabbitmq-c's headers. Since 0.12 they are in a folder, and the old names give a warning. */
#ifndef TROTH_PATTERNS_AMQP_LIBRARY_H
#define TROTH_PATTERNS_AMQP_LIBRARY_H

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif

#endif
