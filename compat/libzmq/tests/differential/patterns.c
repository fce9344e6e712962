/* The socket types other than publishers and subscribers. */
#include "harness.h"

SCENARIO(each_type_without_peers) {
    for (int type = -1; type <= ZMQ_STREAM; type++) {
        void *socket = zmq_socket(context, type);
        if (!socket) {
            note(text("type %d", type), outcome(-1));
            continue;
        }
        note(text("type %d receives", type), outcome(zmq_recv(socket, NULL, 0, ZMQ_DONTWAIT)));
        if (type != ZMQ_STREAM) note(text("type %d sends", type), outcome(try_put(socket, "a")));
        note(text("type %d starts a message", type), outcome(zmq_send(socket, "a", 1, ZMQ_SNDMORE | ZMQ_DONTWAIT)));
        zmq_close(socket);
    }
}

SCENARIO(round_robin_skips_full_queues) {
    for (int type = ZMQ_DEALER; type <= ZMQ_PUSH; type += ZMQ_PUSH - ZMQ_DEALER) {
        void *sender = open_socket(type), *receivers[3];
        set(sender, ZMQ_SNDHWM, 1);
        for (int i = 0; i < 3; i++) {
            receivers[i] = open_socket(type == ZMQ_PUSH ? ZMQ_PULL : ZMQ_DEALER);
            set(receivers[i], ZMQ_RCVHWM, i == 1 ? 1 : 3), link_inproc(receivers[i], sender);
        }
        for (int i = 0; i < 3; i++) put(sender, text("%d|x", i));
        SEE(fill(sender, "rest"));
        for (int i = 0; i < 3; i++) SHOW(take(receivers[i])), SEE(drain(receivers[i]));
    }
}

SCENARIO(receivers_take_turns) {
    void *pull = open_socket(ZMQ_PULL);
    for (int i = 0; i < 3; i++) {
        void *push = open_socket(ZMQ_PUSH);
        link_inproc(pull, push);
        for (int n = 0; n < 3; n++) put(push, text("%d", i));
    }
    events(pull);
    for (int round = 0; round < 3; round++) {
        int senders = 0;
        for (int i = 0; i < 3; i++) senders |= 1 << atoi(take(pull));
        SEE(senders);
    }
}

SCENARIO(a_message_goes_whole_to_one_peer) {
    void *push = open_socket(ZMQ_PUSH), *first = open_socket(ZMQ_PULL), *second = open_socket(ZMQ_PULL);
    link_inproc(push, first);
    SEE(zmq_send(push, "a", 1, ZMQ_SNDMORE));
    SEE(events(first));
    SEE(events(push));
    link_inproc(push, second), put(push, "b");
    SEE(zmq_recv(first, NULL, 0, 0));
    SEE(get(first, ZMQ_RCVMORE));
    SEE(events(first));
    SHOW(take(first));
    SEE(get(first, ZMQ_RCVMORE));
    SEE(events(second));
}

SCENARIO(pair_ignores_a_second_peer) {
    void *pair = open_socket(ZMQ_PAIR), *first = open_socket(ZMQ_PAIR);
    const char *endpoint = link_tcp(pair, first);
    void *monitor = watch(pair, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    int second = wire_connect(endpoint);
    wire_greet(second, 1, "NULL"), wire_put_ready(second, "PAIR");
    note("the second", next_event(monitor));
    wire_put_frame(second, 0, "second"), put(first, "first"), put(pair, "reply");
    SHOW(take(pair));
    SHOW(take_none(pair));
    SHOW(take(first));
}

SCENARIO(req_and_rep_alternate) {
    void *req = open_socket(ZMQ_REQ), *rep = open_socket(ZMQ_REP);
    link_inproc(rep, req);
    SEE(zmq_send(req, "a", 1, ZMQ_SNDMORE));
    SHOW(take(req));
    put(req, "b");
    SEE(try_put(req, "again"));
    SEE(events(req));
    SEE(zmq_recv(rep, NULL, 0, 0));
    note("reply before the last frame is read", outcome(try_put(rep, "early")));
    SEE(events(rep));
    SHOW(take(rep));
    SEE(events(rep));
    SHOW(take(rep));
    put(rep, "c|d");
    SEE(try_put(rep, "again"));
    SEE(zmq_recv(req, NULL, 0, 0));
    note("request before the last frame is read", outcome(try_put(req, "early")));
    SEE(events(req));
    SHOW(take(req));
    SEE(events(req));
}

SCENARIO(req_hears_only_the_asked_peer) {
    void *req = named_socket(ZMQ_REQ, "me"), *asked = open_socket(ZMQ_ROUTER), *other = open_socket(ZMQ_ROUTER);
    link_inproc(asked, req), link_inproc(other, req);
    put(asked, "me||too early"), put(req, "question");
    SHOW(take(asked));
    put(other, "me||wrong");
    SHOW(take_none(req));
    put(asked, "me||right");
    SHOW(take(req));
}

SCENARIO(req_and_a_reply_without_delimiter) {
    void *req = open_socket(ZMQ_REQ);
    int fd = wire_peer(req, 1, "REP");
    put(req, "question");
    SHOW(wire_take_frame(fd));
    SHOW(wire_take_frame(fd));
    wire_put(fd, "%00%04bare");
    SHOW(take_none(req));
    wire_put(fd, "%04%07%04PING%00%00");
    note("the connection", wire_take_frame(fd));
}

SCENARIO(req_relaxed) {
    void *req = named_socket(ZMQ_REQ, "me"), *router = open_socket(ZMQ_ROUTER);
    set(req, ZMQ_REQ_RELAXED, 1), link_inproc(router, req);
    put(req, "first");
    SEE(events(req));
    SEE(try_put(req, "second"));
    put(router, "me||to the first");
    SHOW(take(req));
}

SCENARIO(req_correlate) {
    void *req = open_socket(ZMQ_REQ), *dealer = open_socket(ZMQ_DEALER);
    set(req, ZMQ_REQ_RELAXED, 1), set(req, ZMQ_REQ_CORRELATE, 1), link_inproc(dealer, req);
    uint32_t ids[2];
    for (int i = 0; i < 2; i++) {
        put(req, "question");
        SEE(zmq_recv(dealer, &ids[i], sizeof *ids, 0));
        SHOW(take(dealer));
    }
    SEE(ids[0] != ids[1]);
    for (int i = 0; i < 2; i++) put(dealer, text("%s||answer %d", escaped(&ids[i], 4), i));
    SHOW(take(req));
}

SCENARIO(rep_keeps_the_envelope) {
    void *rep = open_socket(ZMQ_REP), *dealer = open_socket(ZMQ_DEALER);
    link_inproc(rep, dealer);
    put(dealer, "no|delimiter"), put(dealer, "hop1|hop2||body||more");
    SHOW(take(rep));
    put(rep, "answer");
    SHOW(take(dealer));
    put(dealer, "|leaving");
    SHOW(take(rep));
    close_socket(dealer);
    SEE(try_put(rep, "to nobody"));
}

SCENARIO(router_names_its_peers) {
    void *router = open_socket(ZMQ_ROUTER), *named = named_socket(ZMQ_DEALER, "me");
    link_tcp(router, named), put(named, "hello");
    SHOW(take(router));
    SEE(try_put(router, "nobody|lost"));
    SEE(try_put(router, "me"));
    put(router, "me|a|b");
    SHOW(take(named));
    unsigned char ids[2][8];
    for (int i = 0; i < 2; i++) {
        void *anonymous = open_socket(ZMQ_DEALER);
        link_inproc(router, anonymous), put(anonymous, "hello");
        SEE(zmq_recv(router, ids[i], sizeof *ids, 0));
        SEE(ids[i][0]);
        take(router);
    }
    uint32_t numbers[2];
    for (int i = 0; i < 2; i++) memcpy(&numbers[i], ids[i] + 1, 4), numbers[i] = be32toh(numbers[i]);
    note("anonymous ids", numbers[1] - numbers[0] == 1 ? "consecutive" : "unrelated");
}

SCENARIO(routing_ids_may_start_with_zero) {
    for (int tcp = 0; tcp < 2; tcp++) {
        void *router = open_socket(ZMQ_ROUTER), *dealer = named_socket(ZMQ_DEALER, "%00random");
        (tcp ? link_tcp : link_inproc)(router, dealer), put(dealer, "hello");
        SHOW(take(router));
    }
}

SCENARIO(req_outwaits_its_peer) {
    void *req = open_socket(ZMQ_REQ);
    int fd = wire_peer(req, 1, "REP");
    void *monitor = watch(req, ZMQ_EVENT_DISCONNECTED);
    put(req, "question"), wire_take_frame(fd), close(fd), await_event(monitor, ZMQ_EVENT_DISCONNECTED);
    SHOW(take_none(req));
    SEE(try_put(req, "again"));
}

SCENARIO(router_at_its_hwm) {
    void *router = open_socket(ZMQ_ROUTER), *dealer = named_socket(ZMQ_DEALER, "me");
    set(router, ZMQ_SNDHWM, 2), set(dealer, ZMQ_RCVHWM, 2), link_inproc(router, dealer);
    for (int i = 0; i < 9; i++) put(router, "me|x");
    SEE(events(router));
    set(router, ZMQ_ROUTER_MANDATORY, 1);
    SEE(events(router));
    SEE(zmq_send(router, "me", 2, ZMQ_SNDMORE | ZMQ_DONTWAIT));
    SEE(zmq_send(router, "nobody", 6, ZMQ_SNDMORE));
    SEE(zmq_send(router, "nobody", 6, 0));
    SEE(drain(dealer));
    SEE(events(router));
    SEE(fill(router, "me|x"));
}

SCENARIO(duplicate_routing_ids) {
    for (int handover = 0; handover < 2; handover++) {
        void *router = open_socket(ZMQ_ROUTER);
        void *monitor = watch(router, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
        set(router, ZMQ_ROUTER_HANDOVER, handover);
        const char *endpoint = bind_tcp(router);
        int peers[2];
        for (int i = 0; i < 2; i++) {
            wire_greet(peers[i] = wire_connect(endpoint), 1, "NULL");
            wire_put_frame(peers[i], 4, "%05READY%0BSocket-Type%00%00%00%06DEALER%08Identity%00%00%00%02me");
            wire_take_frame(peers[i]), next_event(monitor), wire_put_frame(peers[i], 0, text("from %d", i));
            SHOW(i == 0 || handover ? take(router) : take_none(router));
        }
        put(router, "me|reply");
        SHOW(wire_take_frame(peers[handover]));
        int loser = peers[!handover];
        note(text("handover %d, the loser", handover), wire_silent(loser) ? "stays" : wire_take_frame(loser));
    }
}

SCENARIO(probes) {
    static const int types[] = {ZMQ_DEALER, ZMQ_REQ, ZMQ_ROUTER};
    for (size_t i = 0; i < 2 * COUNT(types); i++) {
        void *router = open_socket(ZMQ_ROUTER), *prober = named_socket(types[i / 2], "me");
        set(prober, ZMQ_PROBE_ROUTER, 1), (i % 2 ? link_tcp : link_inproc)(router, prober);
        SHOW(take(router));
    }
}

SCENARIO(connect_routing_id) {
    void *router = named_socket(ZMQ_ROUTER, "caller"), *server = named_socket(ZMQ_ROUTER, "own");
    const char *endpoint = unused_endpoint();
    set(router, ZMQ_ROUTER_MANDATORY, 1), set_text(router, ZMQ_CONNECT_ROUTING_ID, "given");
    zmq_connect(router, endpoint);
    SEE(try_put(router, "given|early"));
    zmq_bind(server, endpoint);
    SHOW(take(server));
    put(server, "caller|back");
    SHOW(take(router));
    void *next = named_socket(ZMQ_DEALER, "next");
    link_inproc(next, router), put(next, "under its own name");
    SHOW(take(router));
}

SCENARIO(stream_accepts) {
    void *stream = open_socket(ZMQ_STREAM);
    int fd = wire_connect(bind_tcp(stream));
    char bytes[8];
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    SEE(zmq_recv(stream, bytes, sizeof bytes, 0));
    const char *id = escaped(bytes, 5);
    SEE(zmq_msg_recv(&frame, stream, 0));
    SHOW(zmq_msg_gets(&frame, "Peer-Address"));
    wire_put(fd, "GET");
    SHOW(take(stream) + strlen(id));
    SEE(try_put(stream, text("%s|200", id)));
    SHOW(wire_take(fd, 3));
    note("more is ignored on data", outcome(try_put(stream, text("%s|a|%s|b", id, id))));
    SHOW(wire_take(fd, 2));
    SEE(zmq_send(stream, "nobody", 6, ZMQ_SNDMORE));
    put(stream, text("%s|last", id));
    SHOW(wire_take(fd, 4));
    put(stream, text("%s|", id));
    while (wire_silent(fd) && events(stream) >= 0) {} /* libzmq finishes closing in later calls */
    SEE(wire_closes(fd));
}

SCENARIO(stream_connects) {
    for (int notify = 0; notify < 2; notify++) {
        const char *endpoint;
        int listener = wire_listen(&endpoint);
        void *stream = open_socket(ZMQ_STREAM);
        set(stream, ZMQ_STREAM_NOTIFY, notify);
        set_text(stream, ZMQ_CONNECT_ROUTING_ID, "web"), zmq_connect(stream, endpoint);
        put(stream, "web|early");
        int fd = wire_accept(listener);
        SHOW(wire_take(fd, 5));
        wire_put(fd, "x");
        for (int i = 0; i <= notify; i++) SHOW(take(stream));
        close(listener), close(fd);
        note("on disconnecting", notify ? take(stream) : take_none(stream));
    }
}

SCENARIO(stream_reveals_the_id_of_a_connect) {
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    void *stream = open_socket(ZMQ_STREAM);
    char id[255];
    size_t size = sizeof id;
    zmq_connect(stream, endpoint), zmq_getsockopt(stream, ZMQ_ROUTING_ID, id, &size);
    SEE(size);
    SEE(try_put(stream, text("%s|x", escaped(id, size))));
    SHOW(wire_take(wire_accept(listener), 1));
}

SCENARIO(raw_router) {
    void *router = open_socket(ZMQ_ROUTER);
    set(router, ZMQ_ROUTER_RAW, 1);
    int fd = wire_connect(bind_tcp(router));
    char id[5];
    SEE(zmq_recv(router, id, sizeof id, 0));
    SHOW(take(router));
    put(router, text("%s|bare", escaped(id, sizeof id)));
    SHOW(wire_take(fd, 4));
    SEE(get(router, ZMQ_TYPE));
}
