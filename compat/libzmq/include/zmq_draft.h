/* The draft C API of libzmq 4.3.5, as zestmq provides it. zmq.h includes this under ZMQ_BUILD_DRAFT_API.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

/* ---- Sockets ---- */

/* All but DGRAM may be used by many threads at once, have no ZMQ_FD, and refuse ZMQ_SNDMORE. */
#define ZMQ_SERVER 12
#define ZMQ_CLIENT 13
#define ZMQ_RADIO 14
#define ZMQ_DISH 15
#define ZMQ_GATHER 16
#define ZMQ_SCATTER 17
#define ZMQ_DGRAM 18
#define ZMQ_PEER 19
#define ZMQ_CHANNEL 20

/* For a DISH. */
int zmq_join(void *socket, const char *group);
int zmq_leave(void *socket, const char *group);

/* For a PEER. Returns a routing id that can be sent to at once, or 0 on failure. */
uint32_t zmq_connect_peer(void *socket, const char *endpoint);

/* For a ROUTER. Returns ZMQ_POLLOUT if that peer has room, and otherwise 0. */
int zmq_socket_get_peer_state(void *socket, const void *routing_id, size_t size);

/* ---- Options ---- */

#define ZMQ_ZAP_ENFORCE_DOMAIN 93
#define ZMQ_LOOPBACK_FASTPATH 94
#define ZMQ_METADATA 95
#define ZMQ_MULTICAST_LOOP 96
#define ZMQ_ROUTER_NOTIFY 97
#define ZMQ_XPUB_MANUAL_LAST_VALUE 98
#define ZMQ_SOCKS_USERNAME 99
#define ZMQ_SOCKS_PASSWORD 100
#define ZMQ_IN_BATCH_SIZE 101
#define ZMQ_OUT_BATCH_SIZE 102
/* These serve tls:// too. */
#define ZMQ_WSS_KEY_PEM 103
#define ZMQ_WSS_CERT_PEM 104
#define ZMQ_WSS_TRUST_PEM 105
#define ZMQ_WSS_HOSTNAME 106
#define ZMQ_WSS_TRUST_SYSTEM 107
#define ZMQ_ONLY_FIRST_SUBSCRIBE 108
#define ZMQ_RECONNECT_STOP 109
#define ZMQ_HELLO_MSG 110
#define ZMQ_DISCONNECT_MSG 111
#define ZMQ_PRIORITY 112
#define ZMQ_BUSY_POLL 113
#define ZMQ_HICCUP_MSG 114
#define ZMQ_XSUB_VERBOSE_UNSUBSCRIBE 115
#define ZMQ_TOPICS_COUNT 116

/* NORM is absent, so its options give EINVAL. */
#define ZMQ_NORM_MODE 117
#define ZMQ_NORM_UNICAST_NACK 118
#define ZMQ_NORM_BUFFER_SIZE 119
#define ZMQ_NORM_SEGMENT_SIZE 120
#define ZMQ_NORM_BLOCK_SIZE 121
#define ZMQ_NORM_NUM_PARITY 122
#define ZMQ_NORM_NUM_AUTOPARITY 123
#define ZMQ_NORM_PUSH 124
#define ZMQ_NORM_FIXED 0
#define ZMQ_NORM_CC 1
#define ZMQ_NORM_CCL 2
#define ZMQ_NORM_CCE 3
#define ZMQ_NORM_CCE_ECNONLY 4

/* zestmq's own: the web pages that may connect to later binds, as text with commas, such as
 * "https://example.org,http://localhost:*". The default is pages from localhost. */
#define ZESTMQ_ALLOWED_ORIGINS 1000

/* Bits of ZMQ_ROUTER_NOTIFY */
#define ZMQ_NOTIFY_CONNECT 1
#define ZMQ_NOTIFY_DISCONNECT 2

/* Bits of ZMQ_RECONNECT_STOP */
#define ZMQ_RECONNECT_STOP_CONN_REFUSED 0x1
#define ZMQ_RECONNECT_STOP_HANDSHAKE_FAILED 0x2
#define ZMQ_RECONNECT_STOP_AFTER_DISCONNECT 0x4

/* ---- Contexts ---- */

#define ZMQ_ZERO_COPY_RECV 10

/* An option is an int, but ZMQ_THREAD_NAME_PREFIX may also be up to 16 bytes of text. */
int zmq_ctx_set_ext(void *context, int option, const void *value, size_t size);
int zmq_ctx_get_ext(void *context, int option, void *value, size_t *size);

/* ---- Messages ---- */

int zmq_msg_init_buffer(zmq_msg_t *message, const void *data, size_t size); /* copies it */
int zmq_msg_set_routing_id(zmq_msg_t *message, uint32_t routing_id);
uint32_t zmq_msg_routing_id(zmq_msg_t *message); /* 0 if it has none */
int zmq_msg_set_group(zmq_msg_t *message, const char *group); /* EINVAL beyond 255 bytes */
const char *zmq_msg_group(zmq_msg_t *message);

#define ZMQ_MSG_PROPERTY_ROUTING_ID "Routing-Id"
#define ZMQ_MSG_PROPERTY_SOCKET_TYPE "Socket-Type"
#define ZMQ_MSG_PROPERTY_USER_ID "User-Id"
#define ZMQ_MSG_PROPERTY_PEER_ADDRESS "Peer-Address"

/* ---- Pollers ---- */

#define ZMQ_HAVE_POLLER

typedef struct zmq_poller_event_t {
    void *socket; /* NULL for a descriptor */
    zmq_fd_t fd;  /* -1 for a socket */
    void *user_data;
    short events;
} zmq_poller_event_t;

/* One thread at a time may use a poller. */
void *zmq_poller_new(void);
int zmq_poller_destroy(void **poller);
int zmq_poller_size(void *poller);
int zmq_poller_add(void *poller, void *socket, void *user_data, short events);
int zmq_poller_modify(void *poller, void *socket, short events);
int zmq_poller_remove(void *poller, void *socket);
int zmq_poller_add_fd(void *poller, zmq_fd_t fd, void *user_data, short events);
int zmq_poller_modify_fd(void *poller, zmq_fd_t fd, short events);
int zmq_poller_remove_fd(void *poller, zmq_fd_t fd);

/* They return 0 and the number of events. When the time is up they fail with EAGAIN. */
int zmq_poller_wait(void *poller, zmq_poller_event_t *event, long timeout);
int zmq_poller_wait_all(void *poller, zmq_poller_event_t *events, int room, long timeout);

/* A descriptor that turns readable when a thread-safe member may be ready. A wait clears it. */
int zmq_poller_fd(void *poller, zmq_fd_t *fd);

/* zmq_poll, with this signal mask while it sleeps. On Windows the mask must be NULL. */
#ifdef _WIN32
int zmq_ppoll(zmq_pollitem_t *items, int count, long timeout, const void *mask);
#else
int zmq_ppoll(zmq_pollitem_t *items, int count, long timeout, const sigset_t *mask);
#endif

/* ---- Monitors ---- */

#define ZMQ_EVENT_PIPES_STATS 0x10000
#define ZMQ_CURRENT_EVENT_VERSION 1
#define ZMQ_CURRENT_EVENT_VERSION_DRAFT 2
#define ZMQ_EVENT_ALL_V1 ZMQ_EVENT_ALL
#define ZMQ_EVENT_ALL_V2 (ZMQ_EVENT_ALL_V1 | ZMQ_EVENT_PIPES_STATS)

/* type is ZMQ_PAIR, ZMQ_PUB or ZMQ_PUSH. In version 2 an event's frames are its code, a count and
 * that many values, each of 64 bits in native byte order; then the local and the remote endpoint. */
int zmq_socket_monitor_versioned(void *socket, const char *endpoint, uint64_t events, int version,
                                 int type);

/* Reports two values for each peer: the messages that wait to be sent, and to be received. Above half
 * of ZMQ_SNDHWM the first reads as the whole of it, much as in libzmq, which counts in halves. */
int zmq_socket_monitor_pipes_stats(void *socket);
