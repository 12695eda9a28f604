/* curl_sockets.h - libcurl's sockets, kept from other programs and from forked children. */
#ifndef TROTH_BASE_CURL_SOCKETS_H
#define TROTH_BASE_CURL_SOCKETS_H

#include <curl/curl.h>

/* For CURLOPT_OPENSOCKETFUNCTION and CURLOPT_CLOSESOCKETFUNCTION. */
curl_socket_t sockets_open(void *unused, curlsocktype purpose, struct curl_sockaddr *address);
int sockets_close(void *unused, curl_socket_t fd);

#endif
