/* PLAIN, CURVE, ZAP and the accept filters. */
#include "harness.h"

enum { HANDSHAKES = 0x7800 }; /* the four events that end a handshake */

/* The example keys of the CurveZMQ specification. */
static const char CLIENT_PUBLIC[] = "Yne@$w-vo<fVvi]a<NY6T1ed:M$fCG*[IaLV{hID";
static const char CLIENT_SECRET[] = "D:)Q[IlAW!ahhC2ac:9*A}h:p?([4%wOTJ%JR%cs";
static const char SERVER_PUBLIC[] = "rq:rM>}U?@Lns47E1%kR.o@n%FcmmsL/@{H8]yf7";
static const char SERVER_SECRET[] = "JTKVSB%%)wK0E.X)V>+}o?pNmC{O&4W4b!Ni{Lh6";
static const char *const MECHANISMS[] = {"NULL", "PLAIN", "CURVE"};

static void set_key(void *socket, int option, const char *key) {
    MUST(zmq_setsockopt(socket, option, key, 41) == 0);
}

static void *open_server(int mechanism) {
    void *server = named_socket(ZMQ_DEALER, "server");
    set_text(server, ZMQ_ZAP_DOMAIN, "domain");
    if (mechanism == ZMQ_PLAIN) set(server, ZMQ_PLAIN_SERVER, 1);
    if (mechanism == ZMQ_CURVE) set(server, ZMQ_CURVE_SERVER, 1), set_key(server, ZMQ_CURVE_SECRETKEY, SERVER_SECRET);
    return server;
}

static void *open_client(int mechanism) {
    void *client = named_socket(ZMQ_DEALER, "client");
    set(client, ZMQ_RECONNECT_IVL, -1);
    if (mechanism == ZMQ_PLAIN) set_text(client, ZMQ_PLAIN_USERNAME, "me"), set_text(client, ZMQ_PLAIN_PASSWORD, "pw");
    if (mechanism == ZMQ_CURVE) {
        set_key(client, ZMQ_CURVE_SERVERKEY, SERVER_PUBLIC);
        set_key(client, ZMQ_CURVE_PUBLICKEY, CLIENT_PUBLIC);
        set_key(client, ZMQ_CURVE_SECRETKEY, CLIENT_SECRET);
    }
    return client;
}

static void *open_handler(int type) {
    void *handler = open_socket(type);
    MUST(zmq_bind(handler, "inproc://zeromq.zap.01") == 0);
    return handler;
}

SCENARIO(zap_admits) {
    void *handler = open_handler(ZMQ_REP);
    for (int mechanism = ZMQ_NULL; mechanism <= ZMQ_CURVE; mechanism++)
        for (int server_binds = 0; server_binds < 2; server_binds++) {
            void *server = open_server(mechanism), *client = open_client(mechanism);
            server_binds ? zmq_connect(client, bind_tcp(server)) : zmq_connect(server, bind_tcp(client));
            note(MECHANISMS[mechanism], take(handler));
            put(handler, "1.0|1|200|OK|alice|%04Role%00%00%00%05admin");
            put(client, "hello");
            zmq_msg_t frame;
            zmq_msg_init(&frame);
            SEE(zmq_msg_recv(&frame, server, 0));
            SHOW(zmq_msg_gets(&frame, "User-Id"));
            SHOW(zmq_msg_gets(&frame, "Role"));
        }
}

SCENARIO(zap_refuses) {
    void *handler = open_handler(ZMQ_REP);
    for (int mechanism = ZMQ_NULL; mechanism <= ZMQ_CURVE; mechanism++)
        for (int status = 300; status <= 500; status += 100) {
            void *server = open_server(mechanism), *client = open_client(mechanism);
            void *served = watch(server, HANDSHAKES), *dialled = watch(client, HANDSHAKES);
            zmq_connect(client, bind_tcp(server)), put(client, "unwanted");
            take(handler), put(handler, text("1.0|1|%d|No||", status));
            note(text("%s %d, server", MECHANISMS[mechanism], status), next_event(served));
            if (status != 300) note(text("%s %d, client", MECHANISMS[mechanism], status), next_event(dialled));
            SEE(events(server) & ZMQ_POLLIN);
        }
}

SCENARIO(zap_replies_that_are_malformed) {
    static const char *const replies[] = {"2.0|1|200|OK||", "1.0|9|200|OK||", "1.0|1|201|OK||",
                                          "1.0|1|200|OK||%09broken", "1.0|1|200|OK|||extra", "1.0|1|200"};
    void *handler = open_handler(ZMQ_REP);
    for (size_t i = 0; i < COUNT(replies); i++) {
        void *server = open_server(ZMQ_PLAIN), *monitor = watch(server, HANDSHAKES);
        zmq_connect(open_client(ZMQ_PLAIN), bind_tcp(server));
        take(handler), put(handler, replies[i]);
        note(replies[i], next_event(monitor));
    }
}

SCENARIO(zap_by_a_router_in_any_order) {
    void *handler = open_handler(ZMQ_ROUTER), *server = open_server(ZMQ_PLAIN);
    const char *endpoint = bind_tcp(server), *ids[2];
    for (int i = 0; i < 2; i++) {
        void *client = open_client(ZMQ_PLAIN);
        zmq_connect(client, endpoint), put(client, text("from %d", i));
        const char *request = take(handler), *rest = strchr(request, '|');
        ids[i] = text("%.*s", (int)(rest - request), request);
        SHOW(rest);
    }
    for (int i = 1; i >= 0; i--) put(handler, text("%s||1.0|1|200|OK||", ids[i])), SHOW(take(server));
}

SCENARIO(zap_without_a_handler) {
    for (int mechanism = ZMQ_NULL; mechanism <= ZMQ_CURVE; mechanism++) {
        void *server = open_server(mechanism), *monitor = watch(server, HANDSHAKES);
        zmq_connect(open_client(mechanism), bind_tcp(server));
        note(MECHANISMS[mechanism], next_event(monitor));
    }
}

SCENARIO(zap_without_a_domain) {
    void *handler = open_handler(ZMQ_REP), *plain = open_socket(ZMQ_DEALER);
    link_tcp(open_socket(ZMQ_DEALER), open_socket(ZMQ_DEALER));
    note("NULL", take_none(handler));
    set(plain, ZMQ_PLAIN_SERVER, 1), zmq_connect(open_client(ZMQ_PLAIN), bind_tcp(plain));
    note("PLAIN", take(handler));
}

SCENARIO(zap_with_the_domain_enforced) {
    for (int mechanism = ZMQ_NULL; mechanism <= ZMQ_CURVE; mechanism++) {
        void *server = open_server(mechanism), *monitor = watch(server, HANDSHAKES);
        set(server, ZMQ_ZAP_ENFORCE_DOMAIN, 1), zmq_connect(open_client(mechanism), bind_tcp(server));
        note(text("%s without a handler", MECHANISMS[mechanism]), next_event(monitor));
    }
    void *handler = open_handler(ZMQ_REP), *server = open_socket(ZMQ_DEALER);
    set(server, ZMQ_CURVE_SERVER, 1), set_key(server, ZMQ_CURVE_SECRETKEY, SERVER_SECRET);
    set(server, ZMQ_ZAP_ENFORCE_DOMAIN, 1), link_tcp(server, open_client(ZMQ_CURVE));
    note("CURVE without a domain", take_none(handler));
}

SCENARIO(zap_over_ipv6) {
    void *handler = open_handler(ZMQ_REP), *server = open_server(ZMQ_NULL);
    set(server, ZMQ_IPV6, 1), zmq_bind(server, "tcp://*:*");
    zmq_connect(open_client(ZMQ_NULL), text("tcp://127.0.0.1%s", strrchr(last_endpoint(server), ':')));
    SHOW(take(handler));
}

SCENARIO(zap_over_ipc) {
    void *handler = open_handler(ZMQ_REP);
    zmq_bind(open_server(ZMQ_NULL), "ipc://a"), zmq_connect(open_client(ZMQ_NULL), "ipc://a");
    const char *request = take(handler);
    const char *expected = text("1.0|1|domain|localhost:%d:%d:%d|server|NULL", getuid(), getgid(), getpid());
    note("request", strcmp(request, expected) ? request : "names the user, group and process");
}

SCENARIO(plain_on_the_wire) {
    without_extensions();
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    zmq_connect(open_client(ZMQ_PLAIN), endpoint);
    int fd = wire_accept(listener);
    wire_greet(fd, 1, "PLAIN");
    SHOW(wire_take_frame(fd));
    wire_put_frame(fd, 4, "%07WELCOME");
    SHOW(wire_take_frame(fd));

    void *handler = open_handler(ZMQ_REP);
    for (int status = 200; status <= 400; status += 200) {
        wire_greet(fd = wire_connect(bind_tcp(open_server(ZMQ_PLAIN))), 1, "PLAIN");
        wire_put_frame(fd, 4, "%05HELLO%02me%02pw");
        take(handler), put(handler, text("1.0|1|%d|||", status));
        note(text("answer to %d", status), wire_take_frame(fd));
        if (status != 200) continue;
        wire_put_frame(fd, 4, "%08INITIATE%0BSocket-Type%00%00%00%06DEALER");
        SHOW(wire_take_frame(fd));
    }
}

/* Passes one frame on, and shows its flags, its size, its name and the counter at `nonce_at`. */
static const char *relay(int from, int to, int nonce_at, int times) {
    char body[1024];
    int flags;
    long size = wire_read_frame(from, &flags, body);
    MUST(size > nonce_at + 8);
    while (times--) wire_write_frame(to, flags, body, size);
    return text("%02X, %ld bytes, %s, %s", flags, size, escaped(body + 1, body[0]),
                nonce_at ? escaped(body + nonce_at, 8) : "random");
}

/* Joins a client and a server through this thread, and shows their handshake. */
static void tap(void *client, void *server, int *near, int *far) {
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    zmq_connect(client, endpoint);
    *near = wire_accept(listener), *far = wire_connect(bind_tcp(server));
    wire_greet(*near, 1, "CURVE"), wire_greet(*far, 1, "CURVE");
    SHOW(relay(*near, *far, 112, 1));
    SHOW(relay(*far, *near, 0, 1));
    SHOW(relay(*near, *far, 105, 1));
    SHOW(relay(*far, *near, 6, 1));
}

SCENARIO(curve_on_the_wire) {
    without_extensions();
    void *server = open_server(ZMQ_CURVE), *client = open_client(ZMQ_CURVE);
    int near, far;
    tap(client, server, &near, &far);
    put(client, text("a|%0300d", 0));
    SHOW(relay(near, far, 8, 1));
    SHOW(relay(near, far, 8, 1));
    SHOW(take(server));
    put(server, "back");
    SHOW(relay(far, near, 8, 1));
    SHOW(take(client));
    put(client, "replayed"), relay(near, far, 8, 2);
    SEE(wire_closes(far));
}

SCENARIO(curve_with_a_message_cut_out) {
    without_extensions();
    void *server = open_server(ZMQ_CURVE), *client = open_client(ZMQ_CURVE);
    void *monitor = watch(server, ZMQ_EVENT_DISCONNECTED);
    int near, far;
    tap(client, server, &near, &far);
    put(client, "cut out"), relay(near, far, 8, 0), put(client, "after the gap"), relay(near, far, 8, 1);
    note("outcome", take_or_event(server, monitor));
}

SCENARIO(curve_carries_subscriptions) {
    void *xpub = open_socket(ZMQ_XPUB), *sub = open_socket(ZMQ_SUB);
    set(xpub, ZMQ_CURVE_SERVER, 1), set_key(xpub, ZMQ_CURVE_SECRETKEY, SERVER_SECRET);
    set_key(sub, ZMQ_CURVE_SERVERKEY, SERVER_PUBLIC);
    set_key(sub, ZMQ_CURVE_PUBLICKEY, CLIENT_PUBLIC), set_key(sub, ZMQ_CURVE_SECRETKEY, CLIENT_SECRET);
    link_tcp(xpub, sub), set_text(sub, ZMQ_SUBSCRIBE, "a");
    SHOW(take(xpub));
    put(xpub, "b"), put(xpub, "a");
    SHOW(take(sub));
}

SCENARIO(curve_with_wrong_keys) {
    static const int options[] = {ZMQ_CURVE_SERVERKEY, ZMQ_CURVE_PUBLICKEY, ZMQ_CURVE_SECRETKEY};
    for (size_t i = 0; i < COUNT(options); i++) {
        void *server = open_server(ZMQ_CURVE), *client = open_client(ZMQ_CURVE);
        void *monitor = watch(server, HANDSHAKES);
        set_key(client, options[i], "0123456789012345678901234567890123456789");
        set(client, ZMQ_RECONNECT_IVL, 10), zmq_connect(client, bind_tcp(server));
        note(text("option %d", options[i]), next_event(monitor));
        if (i == 0) note("it tries again", next_event(monitor));
        close_socket(client);
    }
}

SCENARIO(curve_with_a_key_missing) {
    void *server = open_socket(ZMQ_DEALER), *no_secret = open_socket(ZMQ_DEALER), *no_server = open_socket(ZMQ_DEALER);
    const char *endpoint;
    wire_listen(&endpoint);
    set(server, ZMQ_CURVE_SERVER, 1);
    set_key(no_secret, ZMQ_CURVE_SERVERKEY, SERVER_PUBLIC), set_key(no_server, ZMQ_CURVE_SECRETKEY, CLIENT_SECRET);
    note("the server's own", outcome(zmq_bind(server, "tcp://127.0.0.1:*")));
    note("the client's own", outcome(zmq_connect(no_secret, endpoint)));
    note("the server's, at the client", outcome(zmq_connect(no_server, endpoint)));
}

static const char *admission(void *server, const char *endpoint) {
    void *client = open_client(ZMQ_NULL);
    void *monitor = watch(client, ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED);
    MUST(zmq_bind(server, endpoint) == 0);
    set(client, ZMQ_IPV6, 1), zmq_connect(client, last_endpoint(server));
    return next_event(monitor);
}

SCENARIO(tcp_accept_filters) {
    static const char *const filters[] = {"127.0.0.1", "127.0.0.2", "127.0.0.0/8", "127.0.0.2/31", "127.0.0.2/30",
                                          "0.0.0.0/0", "127.0.0.1/33", "127.0.0.1/", "localhost", "::1", "::2/127"};
    for (size_t i = 0; i < COUNT(filters); i++) {
        void *server = open_socket(ZMQ_DEALER);
        bool ipv6 = filters[i][0] == ':';
        set(server, ZMQ_IPV6, ipv6);
        int refused = zmq_setsockopt(server, ZMQ_TCP_ACCEPT_FILTER, filters[i], strlen(filters[i]));
        note(filters[i], refused ? outcome(-1) : admission(server, ipv6 ? "tcp://[::1]:*" : "tcp://127.0.0.1:*"));
    }
    void *server = open_socket(ZMQ_DEALER), *stream = open_socket(ZMQ_STREAM);
    set_text(server, ZMQ_TCP_ACCEPT_FILTER, "127.0.0.2"), zmq_setsockopt(server, ZMQ_TCP_ACCEPT_FILTER, NULL, 0);
    note("cleared", admission(server, "tcp://127.0.0.1:*"));
    set_text(stream, ZMQ_TCP_ACCEPT_FILTER, "127.0.0.2");
    SEE(wire_closes(wire_connect(bind_tcp(stream))));
    SHOW(take_none(stream));
}

SCENARIO(ipc_accept_filters) {
    const int own[][2] = {{ZMQ_IPC_FILTER_PID, getpid()}, {ZMQ_IPC_FILTER_UID, getuid()}, {ZMQ_IPC_FILTER_GID, getgid()}};
    for (size_t i = 0; i < COUNT(own); i++)
        for (int stranger = 0; stranger < 2; stranger++) {
            void *server = open_socket(ZMQ_DEALER);
            set(server, own[i][0], own[i][1] + 54321 * stranger);
            note(text("option %d, stranger %d", own[i][0], stranger), admission(server, text("ipc://%zu%d", i, stranger)));
        }
}

SCENARIO(z85_and_keys) {
    char encoded[41], public[41], secret[41];
    uint8_t decoded[8];
    SHOW(zmq_z85_encode(encoded, (const uint8_t *)"\x86\x4F\xD2\x6F\xB5\x59\xF7\x5B", 8));
    SHOW(zmq_z85_encode(encoded, decoded, 0));
    SHOW(zmq_z85_encode(encoded, decoded, 3));
    static const char *const texts[] = {"HelloWorld", "", "Hell", "%nSc0", "%nSc1", "#####", "ab cd", "ab\x80" "cd"};
    for (size_t i = 0; i < COUNT(texts); i++)
        note(text("decode '%s'", escaped(texts[i], strlen(texts[i]))),
             zmq_z85_decode(decoded, texts[i]) ? escaped(decoded, strlen(texts[i]) * 4 / 5) : outcome(-1));
    SEE(zmq_curve_public(public, SERVER_SECRET));
    SHOW(public);
    SEE(zmq_curve_public(public, "not a key"));
    SEE(zmq_curve_keypair(public, secret));
    zmq_curve_public(encoded, secret);
    SEE(strcmp(encoded, public));
    SEE(strlen(secret));
}

SCENARIO(zap_handler_that_dies_in_mid_request) {
    void *handler = open_handler(ZMQ_REP), *server = open_server(ZMQ_NULL), *client = open_client(ZMQ_NULL);
    set(client, ZMQ_RECONNECT_IVL, 10);
    zmq_connect(client, bind_tcp(server)), put(client, "unchecked");
    take(handler), close_socket(handler);
    for (int i = 0; i < 4; i++) SHOW(take_none(server));
}

SCENARIO(zap_user_ids_need_not_be_text) {
    void *handler = open_handler(ZMQ_REP), *server = open_server(ZMQ_NULL);
    const char *endpoint = bind_tcp(server);
    for (int id = 0xFE; id <= 0xFF; id++) {
        void *client = open_client(ZMQ_NULL);
        zmq_connect(client, endpoint), put(client, "hello");
        take(handler), put(handler, text("1.0|1|200|OK|%%%X|%%07User-Id%%00%%00%%00%%01x", id));
        zmq_msg_t frame;
        zmq_msg_init(&frame), zmq_msg_recv(&frame, server, 0);
        SHOW(escaped(zmq_msg_gets(&frame, "User-Id"), 2));
    }
}
