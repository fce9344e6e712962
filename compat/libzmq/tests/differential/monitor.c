/* Monitor events: their order, values and endpoints. */
#include "harness.h"

/* Notes the events up to and including the one whose name starts with `last`. */
static void follow(const char *label, void *monitor, const char *last) {
    const char *all = "", *event;
    int count = 0;
    do all = text("%s[%s]", all, event = next_event(monitor));
    while (strncmp(event, last, strlen(last)) && ++count < 12);
    note(label, all);
}

SCENARIO(monitor_arguments) {
    void *socket = open_socket(ZMQ_PULL), *taken = open_socket(ZMQ_PAIR);
    zmq_bind(taken, "inproc://taken");
    SEE(zmq_socket_monitor(socket, NULL, 0));
    SEE(zmq_socket_monitor(socket, "tcp://127.0.0.1:*", ZMQ_EVENT_ALL));
    SEE(zmq_socket_monitor(socket, "nonsense", ZMQ_EVENT_ALL));
    SEE(zmq_socket_monitor(socket, "inproc://taken", ZMQ_EVENT_LISTENING));
    SEE(zmq_socket_monitor(socket, "inproc://negative", -1));
    void *first = watch(socket, ZMQ_EVENT_ALL), *second = watch(socket, ZMQ_EVENT_LISTENING);
    SHOW(next_event(first));
    SHOW(event_endpoint);
    bind_tcp(socket), close_socket(socket);
    SHOW(next_event(second));
    SHOW(take_none(second));
}

SCENARIO(events_of_a_connection) {
    static const char *const endpoints[] = {"tcp://127.0.0.1:*", "ipc://a"};
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        void *server = open_socket(ZMQ_DEALER), *client = open_socket(ZMQ_DEALER);
        void *served = watch(server, ZMQ_EVENT_ALL), *dialled = watch(client, ZMQ_EVENT_ALL);
        zmq_bind(server, endpoints[i]);
        const char *endpoint = last_endpoint(server);
        zmq_connect(client, endpoint);
        follow(text("%s client", endpoints[i]), dialled, "HANDSHAKE_SUCCEEDED");
        SEE(strcmp(event_endpoint, endpoint));
        follow(text("%s server", endpoints[i]), served, "HANDSHAKE_SUCCEEDED");
        SEE(strcmp(event_endpoint, endpoint));
        close_socket(client);
        follow("client closes", dialled, "MONITOR_STOPPED");
        follow("server sees it", served, "DISCONNECTED");
        close_socket(server);
        follow("server closes", served, "MONITOR_STOPPED");
    }
}

SCENARIO(inproc_has_no_events) {
    void *server = open_socket(ZMQ_PAIR), *client = open_socket(ZMQ_PAIR);
    void *served = watch(server, ZMQ_EVENT_ALL), *dialled = watch(client, ZMQ_EVENT_ALL);
    link_inproc(server, client), close_socket(client), close_socket(server);
    follow("server", served, "MONITOR_STOPPED");
    follow("client", dialled, "MONITOR_STOPPED");
}

SCENARIO(events_of_a_refused_dial) {
    const char *endpoints[] = {unused_endpoint(), "ipc://nobody"};
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        void *push = open_socket(ZMQ_PUSH), *monitor = watch(push, ZMQ_EVENT_ALL);
        zmq_connect(push, endpoints[i]);
        for (int attempt = 0; attempt < 2; attempt++) follow(i ? "ipc" : "tcp", monitor, "CONNECT_RETRIED");
        SEE(strcmp(event_endpoint, endpoints[i]));
    }
}

SCENARIO(redial_delays) {
    for (int backoff = 0; backoff < 2; backoff++) {
        void *push = open_socket(ZMQ_PUSH), *monitor = watch(push, ZMQ_EVENT_CONNECT_RETRIED);
        set(push, ZMQ_RECONNECT_IVL, 10), set(push, ZMQ_RECONNECT_IVL_MAX, backoff ? 40 : 0);
        zmq_connect(push, unused_endpoint());
        for (int attempt = 0; attempt < 5; attempt++)
            note(text("backoff %d, tens of ms", backoff), outcome(await_event(monitor, ZMQ_EVENT_CONNECT_RETRIED) / 10));
    }
}

SCENARIO(events_of_a_lost_connection) {
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    void *push = open_socket(ZMQ_PUSH), *monitor = watch(push, ZMQ_EVENT_ALL);
    zmq_connect(push, endpoint);
    int fd = wire_accept(listener);
    wire_handshake(fd, 1, "PULL"), await_event(monitor, ZMQ_EVENT_HANDSHAKE_SUCCEEDED), close(fd);
    follow("lost", monitor, "CONNECTED");
}

SCENARIO(events_of_binding) {
    void *first = open_socket(ZMQ_PULL), *second = open_socket(ZMQ_PULL);
    void *bound = watch(first, ZMQ_EVENT_ALL), *refused = watch(second, ZMQ_EVENT_ALL);
    const char *endpoint = bind_tcp(first);
    int listener = await_event(bound, ZMQ_EVENT_LISTENING);
    zmq_bind(second, endpoint);
    SEE(await_event(refused, ZMQ_EVENT_BIND_FAILED) == EADDRINUSE);
    SEE(strcmp(event_endpoint, endpoint + strlen("tcp://")));
    zmq_unbind(first, endpoint);
    SEE(await_event(bound, ZMQ_EVENT_CLOSED) == listener);
    SEE(strcmp(event_endpoint, endpoint));
}

SCENARIO(events_of_failed_handshakes) {
    static const char *const causes[] = {"close", "timeout", "mechanism", "type", "command", "ERROR"};
    for (size_t cause = 0; cause < COUNT(causes); cause++) {
        void *pull = open_socket(ZMQ_PULL), *monitor = watch(pull, ZMQ_EVENT_ALL);
        if (cause == 1) set(pull, ZMQ_HANDSHAKE_IVL, 50);
        int fd = wire_connect(bind_tcp(pull)), accepted = await_event(monitor, ZMQ_EVENT_ACCEPTED);
        MUST(accepted > STDERR_FILENO);
        if (cause != 1) wire_greet(fd, 1, cause == 2 ? "PLAIN" : "NULL");
        if (cause == 0) shutdown(fd, SHUT_WR);
        if (cause == 3) wire_put_ready(fd, "PUB");
        if (cause == 4) wire_put_frame(fd, 4, "%05HELLO%00%00");
        if (cause == 5) wire_put_frame(fd, 4, "%05ERROR%03400");
        follow(causes[cause], monitor, "DISCONNECTED");
    }
}

SCENARIO(a_monitor_outlasts_linger) {
    const char *endpoint = unused_endpoint();
    void *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL);
    void *monitor = watch(push, ZMQ_EVENT_CONNECTED | ZMQ_EVENT_MONITOR_STOPPED);
    set(push, ZMQ_LINGER, -1), zmq_connect(push, endpoint), put(push, "x"), close_socket(push);
    zmq_bind(pull, endpoint);
    follow("after closing", monitor, "MONITOR_STOPPED");
}
