/* The spellings of endpoints, and what binding and connecting do with them. */
#include "harness.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/un.h>

static const char *without_port(const char *endpoint) {
    bool tcp = strncmp(endpoint, "tcp", 3) == 0;
    return tcp ? text("%.*s", (int)(strrchr(endpoint, ':') - endpoint), endpoint) : endpoint;
}

static const char *crosses(void *pull, const char *endpoint) {
    void *push = open_socket(ZMQ_PUSH);
    set(push, ZMQ_IPV6, get(pull, ZMQ_IPV6));
    if (zmq_connect(push, endpoint)) return outcome(-1);
    put(push, "crossed");
    return take(pull);
}

static const char *port_of(void *socket) { return strrchr(last_endpoint(socket), ':') + 1; }

SCENARIO(bind_spellings) {
    static const char *const spellings[] = {
        "tcp://127.0.0.1:*", "tcp://127.0.0.1:0", "tcp://*:*", "tcp://0.0.0.0:*", "tcp://lo:*",
        "tcp://localhost:*", "tcp://[::1]:*", "tcp://::1:*", "tcp://[::]:*", "tcp://nodevice0:*",
        "tcp://127.0.0.1", "tcp://127.0.0.1:", "tcp://127.0.0.1:port", "tcp://:*", "tcp://",
        "tcp:*", "", "://a", "TCP://127.0.0.1:*", "ftl://a", "inproc://a b/c", "inproc://", "ipc://",
        "ipc://relative", "ipc://@abstract", "ipc://@", "ipc:///no/such/folder", "vmci://1:1"};
    for (size_t i = 0; i < COUNT(spellings); i++)
        for (int ipv6 = 0; ipv6 <= (strncmp(spellings[i], "tcp", 3) == 0); ipv6++) {
            void *pull = open_socket(ZMQ_PULL);
            set(pull, ZMQ_IPV6, ipv6);
            note(text("'%s'%s", spellings[i], ipv6 ? " with IPV6" : ""),
                 zmq_bind(pull, spellings[i]) ? outcome(-1) : without_port(last_endpoint(pull)));
        }
}

SCENARIO(connect_spellings) {
    static const char *const spellings[] = {
        "tcp://127.0.0.1:1", "tcp://localhost:1", "tcp://[::1]:1", "tcp://127.0.0.1:*",
        "tcp://127.0.0.1:0", "tcp://*:1", "tcp://127.0.0.1", "tcp://127.0.0.1:port", "tcp://a b:1",
        "tcp://127.0.0.1:0;127.0.0.1:1", "tcp://lo:0;127.0.0.1:1", "tcp://", "", "ftl://a",
        "inproc://nobody", "inproc://", "ipc://nobody", "ipc://@nobody", "ipc://", "vmci://1:1"};
    for (size_t i = 0; i < COUNT(spellings); i++) {
        void *push = open_socket(ZMQ_PUSH);
        note(text("'%s'", spellings[i]), zmq_connect(push, spellings[i]) ? outcome(-1) : last_endpoint(push));
    }
}

SCENARIO(what_follows_a_port_is_ignored) {
    static const char *const rests[] = {"/", " ", "\n", "\r\n", "/path", " # feed"};
    for (size_t i = 0; i < COUNT(rests); i++) {
        void *pull = open_socket(ZMQ_PULL);
        const char *endpoint = text("%s%s", unused_endpoint(), rests[i]);
        note(text("bind %zu", i), outcome(zmq_bind(pull, endpoint)));
        note(text("connect %zu", i), crosses(pull, endpoint));
    }
}

SCENARIO(addresses_in_use) {
    void *first = open_socket(ZMQ_PULL), *second = open_socket(ZMQ_PULL);
    SEE(zmq_bind(second, bind_tcp(first)));
    zmq_bind(first, "inproc://a"), zmq_bind(first, "ipc://@in-use");
    SEE(zmq_bind(second, "inproc://a"));
    SEE(zmq_bind(second, "ipc://@in-use"));
    SEE(zmq_unbind(second, "inproc://a"));
    SEE(zmq_unbind(first, "inproc://a"));
    SEE(zmq_bind(second, "inproc://a"));
}

SCENARIO(unbind_needs_the_resolved_endpoint) {
    void *pull = open_socket(ZMQ_PULL);
    const char *endpoint = bind_tcp(pull);
    SEE(zmq_unbind(pull, endpoint));
    SEE(zmq_unbind(pull, endpoint));
    bind_tcp(pull);
    note("as it was given", outcome(zmq_unbind(pull, "tcp://127.0.0.1:*")));
    SEE(zmq_unbind(pull, "ipc://unknown"));
    SEE(zmq_unbind(pull, "nonsense"));
    SEE(zmq_unbind(pull, "ftl://a"));
    SEE(zmq_unbind(pull, NULL));
    SEE(zmq_disconnect(pull, bind_tcp(pull)));
    zmq_connect(pull, endpoint = unused_endpoint());
    SEE(zmq_unbind(pull, endpoint));
}

SCENARIO(names_sources_and_dual_stack) {
    void *pull = open_socket(ZMQ_PULL), *dual = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    bind_tcp(pull);
    SHOW(crosses(pull, text("tcp://localhost:%s", port_of(pull))));
    set(dual, ZMQ_IPV6, 1), zmq_bind(dual, "tcp://*:*");
    SHOW(crosses(dual, text("tcp://[::1]:%s", port_of(dual))));
    zmq_connect(push, text("tcp://127.0.0.2:0;127.0.0.1:%s", port_of(dual))), put(push, "x");
    zmq_msg_t frame;
    zmq_msg_init(&frame), zmq_msg_recv(&frame, dual, 0);
    SHOW(zmq_msg_gets(&frame, "Peer-Address"));
}

SCENARIO(ipc_path_length) {
    for (int length = 107; length <= 108; length++) {
        const char *endpoint = text("ipc://%0*d", length, 0);
        note(text("bind %d", length), outcome(zmq_bind(open_socket(ZMQ_PULL), endpoint)));
        note(text("connect %d", length), outcome(zmq_connect(open_socket(ZMQ_PUSH), endpoint)));
    }
}

SCENARIO(ipc_bind_replaces_what_is_there) {
    void *first = open_socket(ZMQ_PULL), *second = open_socket(ZMQ_PULL);
    close(creat("file", 0600));
    note("a regular file", outcome(zmq_bind(first, "ipc://file")));
    MUST(write(creat("data", 0600), "x", 1) == 1);
    note("a file with data", outcome(zmq_bind(first, "ipc://data")));
    zmq_bind(first, "ipc://live");
    note("a live listener", outcome(zmq_bind(second, "ipc://live")));
    SHOW(crosses(second, "ipc://live"));
    end_context();
    note("left after closing", outcome(access("live", F_OK)));
}

SCENARIO(ipc_wildcard) {
    void *pull = open_socket(ZMQ_PULL);
    SEE(zmq_bind(pull, "ipc://*"));
    const char *endpoint = last_endpoint(pull), *name = strrchr(endpoint, '/');
    SHOW(name);
    SHOW(crosses(pull, endpoint));
    end_context();
    note("its folder", outcome(access(text("%.*s", (int)(name - endpoint - 6), endpoint + 6), F_OK)));
}

SCENARIO(abstract_ipc_names_have_no_padding) {
    struct sockaddr_un address = {AF_UNIX, "\0exact"};
    zmq_bind(open_socket(ZMQ_PULL), "ipc://@exact");
    SEE(connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, offsetof(struct sockaddr_un, sun_path) + 6));
}

SCENARIO(inproc_names_belong_to_a_context) {
    void *other = zmq_ctx_new(), *foreign = zmq_socket(other, ZMQ_PULL), *pull = open_socket(ZMQ_PULL);
    SEE(zmq_bind(foreign, "inproc://a"));
    SEE(zmq_bind(pull, "inproc://a"));
    SHOW(crosses(pull, "inproc://a"));
    SEE(events(foreign));
    zmq_close(foreign), zmq_ctx_term(other);
}

SCENARIO(inproc_unbind_keeps_peers) {
    void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    zmq_unbind(pull, link_inproc(pull, push));
    SEE(try_put(push, "still linked"));
    SHOW(take_none(pull));
}

SCENARIO(inproc_never_reconnects) {
    void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    link_inproc(pull, push), close_socket(pull);
    for (long limit = now_ms() + PATIENCE_MS / 5; events(push) && now_ms() < limit;) usleep(1000);
    SEE(try_put(push, "to nobody"));
}

SCENARIO(connecting_twice) {
    static const int types[] = {ZMQ_DEALER, ZMQ_SUB, ZMQ_PUB, ZMQ_REQ, ZMQ_PUSH, ZMQ_PULL, ZMQ_XSUB};
    for (size_t i = 0; i < COUNT(types); i++) {
        const char *endpoint;
        int listener = wire_listen(&endpoint);
        void *socket = open_socket(types[i]);
        zmq_connect(socket, endpoint);
        SEE(zmq_connect(socket, endpoint));
        wire_accept(listener);
        bool twice = i >= 4 ? wire_accept(listener) >= 0 : !wire_silent(listener);
        note(text("type %d", types[i]), twice ? "two connections" : "one connection");
        SEE(zmq_disconnect(socket, endpoint));
        SEE(zmq_disconnect(socket, endpoint));
    }
}

SCENARIO(adopted_listeners) {
    const char *endpoint;
    void *pull = open_socket(ZMQ_PULL);
    set(pull, ZMQ_USE_FD, wire_listen(&endpoint));
    SEE(zmq_bind(pull, endpoint));
    SEE(strcmp(last_endpoint(pull), endpoint));
    SHOW(crosses(pull, endpoint));

    struct sockaddr_un address = {AF_UNIX, "adopted"};
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    MUST(bind(fd, &address, sizeof address) == 0 && listen(fd, 1) == 0);
    set(pull, ZMQ_USE_FD, fd);
    SEE(zmq_bind(pull, "ipc://adopted"));
    SHOW(crosses(pull, "ipc://adopted"));
}

SCENARIO(without_io_threads) {
    zmq_ctx_set(context, ZMQ_IO_THREADS, 0);
    void *pull = open_socket(ZMQ_PULL);
    SEE(zmq_bind(pull, "tcp://127.0.0.1:*"));
    SEE(zmq_connect(pull, "ipc://a"));
    SEE(zmq_bind(pull, "inproc://a"));
    SHOW(crosses(pull, "inproc://a"));
}

SCENARIO(with_several_io_threads) {
    zmq_ctx_set(context, ZMQ_IO_THREADS, 3);
    void *pull = open_socket(ZMQ_PULL);
    SHOW(crosses(pull, bind_tcp(pull)));
}
