/* What libzmq's own draft tests leave out. */
#include <poll.h>

#include "harness.h"

SCENARIO(what_each_draft_type_refuses) {
    for (int type = ZMQ_SERVER; type <= ZMQ_CHANNEL; type++) {
        void *socket = open_socket(type);
        int fd;
        size_t size = sizeof fd;
        note(text("type %d", type), text("safe %d", get(socket, ZMQ_THREAD_SAFE)));
        SEE(zmq_getsockopt(socket, ZMQ_FD, &fd, &size));
        SEE(zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT));
        SEE(zmq_join(socket, "tv"));
        if (type == ZMQ_DGRAM) continue;
        SEE(zmq_send(socket, "a", 1, ZMQ_DONTWAIT | ZMQ_SNDMORE));
        SEE(zmq_send(socket, "a", 1, ZMQ_DONTWAIT));
        SEE(zmq_connect(socket, "udp://127.0.0.1:9"));
    }
}

SCENARIO(a_label_follows_its_frame) {
    zmq_msg_t original, copy, moved;
    zmq_msg_init_buffer(&original, "body", 4), zmq_msg_init(&copy), zmq_msg_init(&moved);
    SEE(zmq_msg_routing_id(&original)), SHOW(zmq_msg_group(&original));
    SEE(zmq_msg_set_routing_id(&original, 0)), SEE(zmq_msg_set_routing_id(&original, 7));
    SEE(zmq_msg_set_group(&original, "tv"));
    zmq_msg_copy(&copy, &original), zmq_msg_set_group(&original, "radio"), zmq_msg_move(&moved, &original);
    SEE(zmq_msg_routing_id(&copy)), SHOW(zmq_msg_group(&copy));
    SEE(zmq_msg_routing_id(&moved)), SHOW(zmq_msg_group(&moved));
    SEE(zmq_msg_routing_id(&original)), SHOW(zmq_msg_group(&original));
}

enum { THREADS = 4, ROUNDS = 3000 };

static void *echo(void *server) {
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (int i = 0; i < ROUNDS; i++)
        MUST(zmq_msg_recv(&message, server, 0) == 1 && zmq_msg_send(&message, server, 0) == 1);
    return NULL;
}

static void *ask(void *client) {
    zmq_pollitem_t item = {client, 0, ZMQ_POLLIN, 0};
    for (int i = 0; i < ROUNDS; i++) {
        MUST(zmq_send(client, "?", 1, 0) == 1);
        if (i % 2) MUST(zmq_recv(client, NULL, 0, 0) == 1);
        else while (zmq_recv(client, NULL, 0, ZMQ_DONTWAIT) < 0) MUST(zmq_poll(&item, 1, PATIENCE_MS) == 1);
    }
    return NULL;
}

/* A wake-up that one thread took from another would end in a timeout. */
SCENARIO(threads_share_both_ends) {
    void *server = open_socket(ZMQ_SERVER), *client = open_socket(ZMQ_CLIENT);
    link_inproc(server, client);
    pthread_t threads[2 * THREADS];
    for (int i = 0; i < 2 * THREADS; i++) pthread_create(&threads[i], NULL, i % 2 ? echo : ask, i % 2 ? server : client);
    for (int i = 0; i < 2 * THREADS; i++) pthread_join(threads[i], NULL);
    SHOW(take_none(client));
}

static void *wait_in_vain(void *socket) { return (void *)(intptr_t)(zmq_recv(socket, NULL, 0, 0) < 0 ? errno : 0); }

SCENARIO(shutdown_ends_the_wait_of_every_thread) {
    void *client = open_socket(ZMQ_CLIENT), *error;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, wait_in_vain, client);
    SHOW(take_none(open_socket(ZMQ_PULL)));
    zmq_ctx_shutdown(context);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], &error), SEE((intptr_t)error == ETERM);
}

SCENARIO(a_pollers_descriptor_follows_its_thread_safe_sockets) {
    void *poller = zmq_poller_new(), *gather = open_socket(ZMQ_GATHER), *scatter = open_socket(ZMQ_SCATTER);
    struct pollfd watched = {.events = POLLIN};
    zmq_poller_event_t event;
    SEE(zmq_poller_fd(poller, &watched.fd));
    link_inproc(gather, scatter);
    SEE(zmq_poller_add(poller, gather, "mine", ZMQ_POLLIN)), SEE(zmq_poller_fd(poller, &watched.fd));
    for (int i = 0; i < 3; i++) {
        do MUST(zmq_poller_wait(poller, &event, 1) == -1);
        while (poll(&watched, 1, SILENCE_MS) == 1);
        put(scatter, "x");
        SEE(poll(&watched, 1, PATIENCE_MS)), SEE(zmq_poller_wait(poller, &event, 0));
        SHOW((char *)event.user_data), SHOW(take(gather));
    }
    SEE(zmq_poller_destroy(&poller));
}

SCENARIO(a_poller_ignores_a_descriptor_with_no_events) {
    void *poller = zmq_poller_new();
    zmq_poller_event_t event;
    int ends[2];
    MUST(pipe(ends) == 0), close(ends[1]);
    SEE(zmq_poller_add_fd(poller, ends[0], NULL, 0)), SEE(zmq_poller_wait(poller, &event, 1));
    SEE(zmq_poller_modify_fd(poller, ends[0], ZMQ_POLLIN)), SEE(zmq_poller_wait(poller, &event, 1));
    SEE(zmq_poller_destroy(&poller));
}

SCENARIO(a_router_says_who_has_room) {
    void *router = open_socket(ZMQ_ROUTER), *dealer = named_socket(ZMQ_DEALER, "a");
    set(router, ZMQ_ROUTER_MANDATORY, 1), set(router, ZMQ_SNDHWM, 1), set(dealer, ZMQ_RCVHWM, 1);
    link_inproc(router, dealer), put(dealer, "hello"), take(router);
    SEE(zmq_socket_get_peer_state(router, "a", 1)), SEE(zmq_socket_get_peer_state(router, "b", 1));
    fill(router, "a|x");
    SEE(zmq_socket_get_peer_state(router, "a", 1)), SEE(zmq_socket_get_peer_state(dealer, "a", 1));
}

SCENARIO(a_priority_reaches_the_kernel) {
    void *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL), *monitor = watch(pull, ZMQ_EVENT_ACCEPTED);
    int priority = -1;
    set(pull, ZMQ_PRIORITY, 3), MUST(zmq_connect(push, bind_tcp(pull)) == 0);
    int fd = await_event(monitor, ZMQ_EVENT_ACCEPTED);
    put(push, "x"), take(pull);
    getsockopt(fd, SOL_SOCKET, SO_PRIORITY, &priority, &(socklen_t){sizeof priority});
    SEE(priority);
}

SCENARIO(a_socks_proxy_carries_the_connection) {
    for (int has_login = 0; has_login <= 1; has_login++) {
        const char *proxy;
        int listener = wire_listen(&proxy);
        void *push = open_socket(ZMQ_PUSH);
        set_text(push, ZMQ_SOCKS_PROXY, proxy + strlen("tcp://"));
        if (has_login) set_text(push, ZMQ_SOCKS_USERNAME, "me"), set_text(push, ZMQ_SOCKS_PASSWORD, "secret");
        SEE(zmq_connect(push, "tcp://only.the.proxy.invalid:5555"));
        int fd = wire_accept(listener);
        char offer[2];
        MUST(recv(fd, offer, 2, MSG_WAITALL) == 2 && offer[0] == 5), wire_take(fd, offer[1]);
        wire_put(fd, has_login ? "%05%02" : "%05%00");
        if (has_login) SHOW(wire_take(fd, 11)), wire_put(fd, "%01%00");
        SHOW(wire_take(fd, 29));
        wire_put(fd, "%05%00%00%01%7F%00%00%01%00%01");
        wire_handshake(fd, 1, "PULL"), put(push, "through");
        SHOW(wire_take_frame(fd));
    }
}
