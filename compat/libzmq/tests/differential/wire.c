/* Greetings, frames, the NULL handshake and heartbeats, seen from a peer that speaks bytes. */
#include "harness.h"

SCENARIO(greeting) {
    static const struct { const char *mechanism; int option; } servers[] = {
        {"NULL", ZMQ_IMMEDIATE}, {"PLAIN", ZMQ_PLAIN_SERVER}, {"CURVE", ZMQ_CURVE_SERVER}};
    for (size_t i = 0; i < COUNT(servers); i++) {
        void *dealer = open_socket(ZMQ_DEALER);
        set(dealer, servers[i].option, 1);
        if (servers[i].option == ZMQ_CURVE_SERVER) set_text(dealer, ZMQ_CURVE_SECRETKEY, "0123456789abcdef0123456789abcdef");
        int fd = wire_connect(bind_tcp(dealer));
        note("first byte", wire_take(fd, 1));
        wire_take(fd, 8);
        note("tenth byte, before we say anything", wire_take(fd, 1));
        wire_put_greeting(fd, 1, servers[i].mechanism);
        note("version and mechanism", wire_take(fd, 22));
        note(text("as-server under %s", servers[i].mechanism), wire_take(fd, 1));
        note("filler", wire_take(fd, 31));
    }
}

SCENARIO(greeting_padding_and_later_versions_are_accepted) {
    void *pull = open_socket(ZMQ_PULL);
    int fd = wire_connect(bind_tcp(pull));
    wire_put(fd, "%FFanything%7F%04%07NULL");
    for (int i = 0; i < 48; i++) wire_put(fd, i == 16 ? "%01" : "%00");
    wire_take(fd, 64), wire_put_ready(fd, "PUSH"), wire_take_frame(fd);
    wire_put_frame(fd, 0, "hello");
    SHOW(take(pull));
}

SCENARIO(mechanism_mismatch_closes) {
    int fd = wire_connect(bind_tcp(open_socket(ZMQ_PULL)));
    wire_greet(fd, 1, "PLAIN");
    SEE(wire_closes(fd));
}

SCENARIO(older_protocols) {
    static const char *const peers[] = {"%01%00%06%00hello",
                                        "%FF%00%00%00%00%00%00%00%01%7F%01%08%00%00%00%05hello"};
    for (int i = 0; i < 2; i++) {
        void *pull = open_socket(ZMQ_PULL), *guarded = open_socket(ZMQ_PULL);
        void *monitor = watch(pull, ZMQ_EVENT_DISCONNECTED);
        wire_put(wire_connect(bind_tcp(pull)), peers[i]);
        note(text("ZMTP %d.0", i + 1), take_or_event(pull, monitor));

        set(guarded, ZMQ_PLAIN_SERVER, 1);
        int fd = wire_connect(bind_tcp(guarded));
        wire_put(fd, peers[i]);
        note("shut out by PLAIN", outcome(wire_closes(fd)));
    }
}

SCENARIO(frames_sent) {
    void *push = open_socket(ZMQ_PUSH);
    int fd = wire_peer(push, 1, "PULL");
    put(push, text("a||%0255d|%0256d", 0, 0));
    for (int i = 0; i < 4; i++) SHOW(wire_take_frame(fd));
}

SCENARIO(odd_frames_are_accepted) {
    void *pull = open_socket(ZMQ_PULL);
    int fd = wire_peer(pull, 1, "PUSH");
    wire_put_frame(fd, 0x02, "long but small");
    wire_put_frame(fd, 0xF8, "reserved bits");
    wire_put_frame(fd, 0x04, "%07UNKNOWNdata");
    wire_put_frame(fd, 0x04, "%05ERROR%03400");
    wire_put_frame(fd, 0x00, "still open");
    for (int i = 0; i < 3; i++) SHOW(take(pull));
}

SCENARIO(a_partial_message_is_never_delivered) {
    void *pull = open_socket(ZMQ_PULL);
    int fd = wire_peer(pull, 1, "PUSH");
    void *monitor = watch(pull, ZMQ_EVENT_DISCONNECTED);
    wire_put(fd, "%00%05whole%01%04half"), close(fd);
    await_event(monitor, ZMQ_EVENT_DISCONNECTED);
    SHOW(take(pull));
    SHOW(take_none(pull));
}

SCENARIO(size_limit_is_per_frame) {
    void *pull = open_socket(ZMQ_PULL), *strict = open_socket(ZMQ_PULL);
    zmq_setsockopt(pull, ZMQ_MAXMSGSIZE, &(int64_t){40}, sizeof(int64_t));
    int fd = wire_peer(pull, 1, "PUSH");
    wire_put_frame(fd, 1, text("%040d", 1)), wire_put_frame(fd, 0, text("%040d", 2));
    SHOW(take(pull));
    wire_put_frame(fd, 0, text("%041d", 3));
    SEE(wire_closes(fd));

    zmq_setsockopt(strict, ZMQ_MAXMSGSIZE, &(int64_t){10}, sizeof(int64_t));
    void *monitor = watch(strict, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    fd = wire_connect(bind_tcp(strict));
    wire_greet(fd, 1, "NULL"), wire_put_ready(fd, "PUSH");
    note("READY above the limit", next_event(monitor));
}

SCENARIO(ready_of_each_type) {
    without_extensions();
    for (int type = ZMQ_PAIR; type <= ZMQ_XSUB; type++)
        for (int named = 0; named < 2; named++) {
            const char *endpoint;
            int listener = wire_listen(&endpoint);
            zmq_connect(named ? named_socket(type, "me") : open_socket(type), endpoint);
            int fd = wire_accept(listener);
            wire_greet(fd, 1, "NULL");
            note(text("type %d, named %d", type, named), wire_take_frame(fd));
        }
}

SCENARIO(data_before_the_peers_ready) {
    void *pull = open_socket(ZMQ_PULL), *monitor = watch(pull, ZMQ_EVENT_DISCONNECTED);
    const char *all = "%FF%00%00%00%00%00%00%00%00%7F%03%01NULL";
    for (int i = 0; i < 48; i++) all = text("%s%%00", all);
    wire_put(wire_connect(bind_tcp(pull)), text("%s%s", all, "%04%1A%05READY%0BSocket-Type%00%00%00%04PUSH%00%05eager"));
    note("outcome", take_or_event(pull, monitor));
}

SCENARIO(ready_without_a_socket_type) {
    void *pull = open_socket(ZMQ_PULL);
    void *monitor = watch(pull, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    int fd = wire_connect(bind_tcp(pull));
    wire_greet(fd, 1, "NULL"), wire_put_frame(fd, 4, "%05READY");
    SHOW(next_event(monitor));
}

SCENARIO(properties_of_the_sender) {
    static const char *const names[] = {"Socket-Type", "Identity", "Routing-Id", "X-Colour",
                                        "x-colour", "Peer-Address", "User-Id", "Missing"};
    void *router = open_socket(ZMQ_ROUTER);
    int fd = wire_connect(bind_tcp(router));
    wire_greet(fd, 1, "NULL");
    wire_put_frame(fd, 4, "%05READY%0BSocket-Type%00%00%00%06DEALER%08Identity%00%00%00%02me"
                          "%08X-Colour%00%00%00%03red%0CPeer-Address%00%00%00%06forged");
    wire_take_frame(fd), wire_put_frame(fd, 0, "hello");
    zmq_msg_t frame, copy;
    zmq_msg_init(&frame), zmq_msg_init(&copy);
    for (int part = 0; part < 2; part++) {
        zmq_msg_recv(&frame, router, 0), zmq_msg_copy(&copy, &frame);
        for (size_t i = 0; i < COUNT(names); i++)
            note(text("%s of frame %d", names[i], part), zmq_msg_gets(&copy, names[i]));
    }
    struct sockaddr theirs, ours;
    SEE(getpeername(zmq_msg_get(&frame, ZMQ_SRCFD), &theirs, &(socklen_t){sizeof theirs}));
    getsockname(fd, &ours, &(socklen_t){sizeof ours});
    SEE(memcmp(&theirs, &ours, sizeof ours) == 0);
    end_context();
    note("after the context has ended", zmq_msg_gets(&copy, "X-Colour"));
}

SCENARIO(which_types_may_meet) {
    static const char *const names[] = {"PAIR", "PUB", "SUB", "REQ", "REP", "DEALER",
                                        "ROUTER", "PULL", "PUSH", "XPUB", "XSUB"};
    for (int type = ZMQ_PAIR; type <= ZMQ_XSUB; type++) {
        const char *accepted = "";
        for (size_t peer = 0; peer < COUNT(names); peer++) {
            void *socket = open_socket(type);
            void *monitor = watch(socket, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
            int fd = wire_connect(bind_tcp(socket));
            wire_greet(fd, 1, "NULL"), wire_put_ready(fd, names[peer]);
            if (strstr(next_event(monitor), "SUCCEEDED")) accepted = text("%s %s", accepted, names[peer]);
            zmq_socket_monitor(socket, NULL, 0), close_socket(socket), close_socket(monitor), close(fd);
        }
        note(names[type], accepted);
    }
}

SCENARIO(a_wrong_type_gets_no_error_command) {
    int fd = wire_connect(bind_tcp(open_socket(ZMQ_PULL)));
    wire_greet(fd, 1, "NULL");
    wire_take_frame(fd), wire_put_ready(fd, "PUB");
    SHOW(wire_take_frame(fd));
}

SCENARIO(inproc_checks_no_types) {
    void *pull = open_socket(ZMQ_PULL), *dealer = open_socket(ZMQ_DEALER);
    link_inproc(pull, dealer);
    SEE(try_put(dealer, "hello"));
    SHOW(take_none(pull));
}

SCENARIO(when_a_dialler_gives_up) {
    static const char *const causes[] = {"type", "mechanism", "ERROR", "close", "timeout", "disabled"};
    for (size_t cause = 0; cause < COUNT(causes); cause++) {
        const char *endpoint;
        int listener = wire_listen(&endpoint);
        void *push = open_socket(ZMQ_PUSH);
        set(push, ZMQ_RECONNECT_IVL, cause == 5 ? -1 : 10);
        if (cause == 4) set(push, ZMQ_HANDSHAKE_IVL, 50);
        zmq_connect(push, endpoint);
        int fd = wire_accept(listener);
        if (cause <= 2) wire_greet(fd, 1, cause == 1 ? "PLAIN" : "NULL");
        if (cause == 0) wire_put_ready(fd, "PUB");
        if (cause == 2) wire_put_frame(fd, 4, "%05ERROR%03400");
        if (cause == 3 || cause == 5) close(fd);
        else MUST(wire_closes(fd));
        bool retries = cause == 3 || cause == 4 ? wire_accept(listener) >= 0 : !wire_silent(listener);
        note(causes[cause], retries ? "dials again" : "gives up");
        close_socket(push);
    }
}

SCENARIO(pings_are_answered) {
    void *pull = open_socket(ZMQ_PULL);
    int fd = wire_peer(pull, 1, "PUSH");
    wire_put_frame(fd, 4, "%04PING%00%00");
    SHOW(wire_take_frame(fd));
    wire_put_frame(fd, 4, "%04PING%00%000123456789abcdefTOO LONG");
    SHOW(wire_take_frame(fd));
    wire_put_frame(fd, 1, "first"), wire_put_frame(fd, 4, "%04PING%00%00mid"), wire_put_frame(fd, 0, "last");
    SHOW(wire_take_frame(fd));
    SHOW(take(pull));
}

SCENARIO(pings_are_sent) {
    for (int minor = 1; minor >= 0; minor--) {
        void *pull = open_socket(ZMQ_PULL);
        set(pull, ZMQ_HEARTBEAT_IVL, 20), set(pull, ZMQ_HEARTBEAT_TTL, 1299);
        set(pull, ZMQ_HEARTBEAT_TIMEOUT, PATIENCE_MS);
        int fd = wire_peer(pull, minor, "PUSH");
        note(text("to 3.%d", minor), !minor && wire_silent(fd) ? "none" : wire_take_frame(fd));
    }
}

SCENARIO(silence_after_a_ping_disconnects) {
    void *pull = open_socket(ZMQ_PULL);
    set(pull, ZMQ_HEARTBEAT_IVL, 30);
    SEE(wire_closes(wire_peer(pull, 1, "PUSH")));
}

SCENARIO(silence_past_the_peers_ttl_disconnects) {
    int fd = wire_peer(open_socket(ZMQ_PULL), 1, "PUSH");
    long start = now_ms();
    wire_put_frame(fd, 4, "%04PING%00%02");
    SEE(wire_closes(fd));
    SEE(now_ms() - start >= 190);
}

SCENARIO(a_ttl_above_65_seconds) {
    int fd = wire_peer(open_socket(ZMQ_PULL), 1, "PUSH");
    wire_put_frame(fd, 4, "%04PING%02%90"), wire_take_frame(fd);
    note("the connection", wire_silent(fd) ? "stays" : wire_take_frame(fd));
}

SCENARIO(heartbeats_while_stalled_at_the_hwm) {
    void *pull = open_socket(ZMQ_PULL);
    set(pull, ZMQ_RCVHWM, 1), set(pull, ZMQ_HEARTBEAT_IVL, 100), set(pull, ZMQ_HEARTBEAT_TIMEOUT, 1500);
    int fd = wire_peer(pull, 1, "PUSH"), pings = 0;
    wire_put(fd, "%00%01a%00%01b%00%01c");
    while (pings < 20 && strstr(wire_take_frame(fd), "PING")) wire_put_frame(fd, 4, "%04PONG"), pings++;
    note("a healthy peer", pings == 20 ? "stays" : "is dropped");
}
