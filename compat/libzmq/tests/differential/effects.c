/* What options do, beyond being stored: at 0, at -1, and when set after a connect. */
#include "harness.h"

#define OPTION(name) {#name, ZMQ_##name}

static const struct option {
    const char *name;
    int number;
} OPTIONS[] = {
    OPTION(SNDHWM), OPTION(RCVHWM), OPTION(LINGER), OPTION(IMMEDIATE), OPTION(CONFLATE),
    OPTION(IPV6), OPTION(INVERT_MATCHING), OPTION(RECONNECT_IVL), OPTION(RECONNECT_IVL_MAX),
    OPTION(CONNECT_TIMEOUT), OPTION(HANDSHAKE_IVL), OPTION(HEARTBEAT_IVL), OPTION(HEARTBEAT_TIMEOUT),
    OPTION(HEARTBEAT_TTL), OPTION(SNDBUF), OPTION(RCVBUF), OPTION(TCP_KEEPALIVE),
    OPTION(TCP_KEEPALIVE_CNT), OPTION(TCP_KEEPALIVE_IDLE), OPTION(TCP_KEEPALIVE_INTVL),
    OPTION(BACKLOG), OPTION(TOS), OPTION(TCP_MAXRT), OPTION(RATE), OPTION(RECOVERY_IVL),
    OPTION(MULTICAST_HOPS), OPTION(PLAIN_SERVER), OPTION(CURVE_SERVER), OPTION(PROBE_ROUTER),
};

static int try_set(void *socket, int option, int value) {
    return zmq_setsockopt(socket, option, &value, sizeof value);
}

/* Sends ten messages and a last one, and counts those that come before it. */
static const char *burst(void *from, void *to) {
    for (int i = 0; i < 10; i++) put(from, "message");
    put(from, "last");
    int count = 0;
    const char *message;
    while (strcmp(message = take(to), "message") == 0) count++;
    return text("%d, then %s", count, message);
}

SCENARIO(traffic_flows_with_each_option_at_0_and_at_minus_1) {
    for (const struct option *option = OPTIONS; option < OPTIONS + COUNT(OPTIONS); option++)
        for (int value = 0; value >= -1; value--) {
            void *bound = open_socket(ZMQ_DEALER), *dialler = open_socket(ZMQ_DEALER);
            const char *label = text("%s %d", option->name, value);
            try_set(bound, option->number, value);
            note(label, outcome(try_set(dialler, option->number, value)));
            MUST(zmq_connect(dialler, text("tcp://127.0.0.1%s", strrchr(bind_tcp(bound), ':'))) == 0);
            note(label, burst(dialler, bound));
            note(label, burst(bound, dialler));
            close_socket(bound), close_socket(dialler);
        }
}

SCENARIO(an_option_set_after_a_connect_leaves_that_connection_alone) {
    /* By default, security does reach an earlier bind. */
    MUST(setenv("ZESTMQ_LOOSE", "earlier-binds", 1) == 0);
    for (const struct option *option = OPTIONS; option < OPTIONS + COUNT(OPTIONS); option++) {
        /* These do reach it, and libzmq may then never reopen the queue. */
        if (option->number == ZMQ_SNDHWM || option->number == ZMQ_RCVHWM) continue;
        void *bound = open_socket(ZMQ_DEALER), *dialler = open_socket(ZMQ_DEALER);
        link_tcp(bound, dialler);
        try_set(bound, option->number, 1);
        note(option->name, outcome(try_set(dialler, option->number, 1)));
        note(option->name, burst(dialler, bound));
        note(option->name, burst(bound, dialler));
        close_socket(bound), close_socket(dialler);
    }
}

SCENARIO(a_connect_keeps_its_options_when_it_dials_again) {
    static const struct option later[] = {OPTION(CONFLATE), OPTION(IMMEDIATE), OPTION(PLAIN_SERVER),
                                          OPTION(HEARTBEAT_IVL), OPTION(HANDSHAKE_IVL)};
    for (const struct option *option = later; option < later + COUNT(later); option++) {
        void *push = open_socket(ZMQ_PUSH);
        const char *endpoint;
        int listener = wire_listen(&endpoint);
        MUST(zmq_connect(push, endpoint) == 0);
        set(push, option->number, 1);
        close(wire_accept(listener));
        note(option->name, outcome(try_put(push, "first") | try_put(push, "second")));
        int fd = wire_accept(listener);
        usleep(20000);
        wire_handshake(fd, 1, "PULL");
        note(option->name, wire_take_frame(fd)), note(option->name, wire_take_frame(fd));
        note(option->name, wire_silent(fd) ? "silence" : wire_take_frame(fd));
    }
}

SCENARIO(conflate_belongs_to_the_connects_made_under_it) {
    void *pull = open_socket(ZMQ_PULL), *pushes[3];
    for (int i = 0; i < 3; i++) {
        set(pull, ZMQ_CONFLATE, i == 1);
        link_tcp(pushes[i] = open_socket(ZMQ_PUSH), pull);
    }
    for (int i = 0; i < 3; i++) {
        for (int sent = 0; sent < 10; sent++) put(pushes[i], "message");
        becomes(pull, ZMQ_POLLIN), usleep(4 * SILENCE_MS * 1000);
        note(text("connect %d", i), outcome(drain(pull) < 10));
    }
}

SCENARIO(times_of_0_and_minus_1) {
    for (int value = 0; value >= -1; value--) {
        void *pull = open_socket(ZMQ_PULL);
        const char *endpoint;
        int listener = wire_listen(&endpoint);
        set(pull, ZMQ_RECONNECT_IVL, value);
        MUST(zmq_connect(pull, endpoint) == 0);
        close(wire_accept(listener));
        note(text("RECONNECT_IVL %d", value), wire_silent(listener) ? "gives up" : "dials again");
        close_socket(pull);

        pull = open_socket(ZMQ_PULL);
        set(pull, ZMQ_HEARTBEAT_IVL, 20), try_set(pull, ZMQ_HEARTBEAT_TIMEOUT, value);
        int fd = wire_peer(pull, 1, "PUSH"), pings = 0;
        while (pings < 20 && strcmp(wire_take_frame(fd), "closed") != 0) pings++;
        note(text("HEARTBEAT_TIMEOUT %d", value), pings < 20 ? "closes" : "stays");
    }
    void *pull = open_socket(ZMQ_PULL);
    set(pull, ZMQ_HANDSHAKE_IVL, 0);
    int fd = wire_connect(bind_tcp(pull));
    wire_greet(fd, 1, "NULL"), usleep(3 * SILENCE_MS * 1000), wire_put_ready(fd, "PUSH");
    wire_put_frame(fd, 0, "late");
    note("HANDSHAKE_IVL 0", take(pull));
}

SCENARIO(message_sizes_of_0_and_minus_1) {
    for (int64_t limit = 0; limit >= -1; limit--) {
        void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
        void *monitor = watch(pull, ZMQ_EVENT_DISCONNECTED);
        MUST(zmq_setsockopt(pull, ZMQ_MAXMSGSIZE, &limit, sizeof limit) == 0);
        zmq_connect(push, bind_tcp(pull)), put(push, "x");
        note(text("%d", (int)limit), take_or_event(pull, monitor));
        close_socket(push);
    }
}

SCENARIO(reading_an_option_zeroes_the_rest_of_the_buffer) {
    static const int options[] = {ZMQ_RCVMORE, ZMQ_EVENTS, ZMQ_THREAD_SAFE, ZMQ_ROUTING_ID, ZMQ_LAST_ENDPOINT,
                                  ZMQ_ZAP_DOMAIN, ZMQ_PLAIN_USERNAME, ZMQ_SOCKS_PROXY, ZMQ_BINDTODEVICE};
    void *dealer = named_socket(ZMQ_DEALER, "id");
    for (size_t i = 0; i < COUNT(options); i++) {
        char buffer[12] = "xxxxxxxxxxx";
        MUST(zmq_getsockopt(dealer, options[i], buffer, &(size_t){10}) == 0);
        note(text("%d", options[i]), escaped(buffer, 11));
    }
}
