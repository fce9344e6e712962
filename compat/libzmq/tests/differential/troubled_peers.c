/* Peers that are frozen, or are no ZeroMQ peers at all. */
#include "harness.h"

SCENARIO(an_http_answer_does_not_end_redialling) {
    void *push = open_socket(ZMQ_PUSH);
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    zmq_connect(push, endpoint);
    for (int i = 0; i < 2; i++) {
        int fd = wire_accept(listener);
        wire_put(fd, "HTTP/1.1 503 Service Unavailable%0D%0A%0D%0A"), usleep(20000), close(fd);
    }
    int fd = wire_accept(listener);
    wire_handshake(fd, 1, "PULL"), put(push, "at last");
    SHOW(wire_take_frame(fd));
}

SCENARIO(termination_does_not_wait_for_a_frozen_peer) {
    void *dealer = open_socket(ZMQ_DEALER);
    set(dealer, ZMQ_LINGER, -1);
    int fd = wire_peer(dealer, 1, "DEALER");
    wire_put_frame(fd, 0, "request"), put(dealer, take(dealer));
    long start = now_ms();
    end_context();
    SEE(now_ms() - start < 3000);
    SHOW(wire_take_frame(fd));
}

SCENARIO(a_frozen_3_0_peer_is_noticed) {
    void *pull = open_socket(ZMQ_PULL);
    set(pull, ZMQ_HEARTBEAT_IVL, 30);
    SEE(wire_closes(wire_peer(pull, 0, "PUSH")));
}

SCENARIO(an_unread_subscriber_does_not_grow_with_each_connection) {
    void *publisher = open_socket(ZMQ_PUB), *sub = open_socket(ZMQ_SUB);
    set(publisher, ZMQ_HEARTBEAT_IVL, 10), set(publisher, ZMQ_HEARTBEAT_TIMEOUT, 30);
    set(sub, ZMQ_RCVHWM, 10), set(sub, ZMQ_RECONNECT_IVL, 5), set_text(sub, ZMQ_SUBSCRIBE, "");
    MUST(zmq_bind(publisher, "ipc://feed") == 0 && zmq_connect(sub, "ipc://feed") == 0);
    static char body[1000];
    for (long end = now_ms() + 3000; now_ms() < end; events(sub), usleep(1000))
        for (int i = 0; i < 50; i++) zmq_send(publisher, body, sizeof body, 0);
    close_socket(publisher);
    /* The kernel holds about 200 for each connection, and there have been dozens. */
    SEE(drain(sub) < 1000);
}
