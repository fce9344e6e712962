/* Children made by fork, daemons, and handlers that run at exit. */
#include "harness.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

static int status_of(pid_t child) {
    int status;
    MUST(waitpid(child, &status, 0) == child);
    return status;
}

SCENARIO(a_forked_child_makes_its_own_context) {
    void *pull = open_socket(ZMQ_PULL);
    const char *endpoint = bind_tcp(pull);
    pid_t child = fork();
    if (child == 0) {
        close_socket(pull);
        zmq_ctx_term(context);
        void *own = zmq_ctx_new(), *push = zmq_socket(own, ZMQ_PUSH);
        zmq_connect(push, endpoint), put(push, "from the child"), zmq_close(push);
        _exit(zmq_ctx_term(own));
    }
    SHOW(take(pull));
    SEE(status_of(child));
}

SCENARIO(a_context_without_sockets_works_in_a_child) {
    zmq_ctx_set(context, ZMQ_MAX_SOCKETS, 7);
    const char *endpoint = unused_endpoint();
    pid_t child = fork();
    if (child == 0) {
        SEE(zmq_ctx_get(context, ZMQ_MAX_SOCKETS));
        void *rep = open_socket(ZMQ_REP);
        MUST(zmq_bind(rep, endpoint) == 0);
        put(rep, take(rep));
        _exit(strcmp(take(rep), "bye") != 0);
    }
    void *req = open_socket(ZMQ_REQ);
    zmq_connect(req, endpoint), put(req, "hello");
    SHOW(take(req));
    put(req, "bye");
    SEE(status_of(child));
}

SCENARIO(a_child_cannot_write_to_its_parents_connection) {
    void *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL);
    link_tcp(pull, push);
    for (int i = 0; i < 500; i++) MUST(zmq_send(push, "parent", 6, 0) == 6);
    pid_t child = fork();
    if (child == 0) {
        usleep(SILENCE_MS * 1000); /* libzmq looks for a fork only now and then */
        note("refused", outcome(zmq_send(push, "child", 5, ZMQ_DONTWAIT) < 0));
        _exit(0);
    }
    SEE(status_of(child));
    put(push, "last");
    int parents = 0;
    const char *other;
    while (strcmp(other = take(pull), "parent") == 0) parents++;
    SEE(parents), SHOW(other);
}

static void converse_at_exit(void) {
    void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    link_tcp(pull, push), put(push, "farewell");
    SHOW(take(pull));
    SEE(zmq_bind(pull, "ipc://late"));
    end_context();
}

SCENARIO(sockets_work_in_an_exit_handler) {
    link_tcp(open_socket(ZMQ_PULL), open_socket(ZMQ_PUSH));
    atexit(converse_at_exit);
    exit(0);
}

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) count += fcntl(fd, F_GETFD) != -1;
    return count;
}

/* A daemon may close them all next, and give their numbers to its files. */
SCENARIO(termination_leaves_no_descriptor) {
    end_context();
    int before = open_descriptors();
    void *own = zmq_ctx_new(), *poller = zmq_poller_new();
    void *server = zmq_socket(own, ZMQ_SERVER), *client = zmq_socket(own, ZMQ_CLIENT);
    MUST(zmq_connect(client, bind_tcp(server)) == 0);
    set(server, ZMQ_RCVTIMEO, 1);
    SEE(zmq_recv(server, NULL, 0, 0));
    SEE(zmq_poll(&(zmq_pollitem_t){server, 0, ZMQ_POLLIN, 0}, 1, 1));
    MUST(zmq_poller_add(poller, server, NULL, ZMQ_POLLIN) == 0);
    SEE(zmq_poller_wait(poller, &(zmq_poller_event_t){0}, 1));
    MUST(zmq_poller_remove(poller, server) == 0);
    MUST(zmq_close(server) == 0 && zmq_close(client) == 0 && zmq_ctx_term(own) == 0);
    /* libzmq's poller has one until it is destroyed. */
    if (zmq_has("zestmq")) MUST(open_descriptors() == before);
    MUST(zmq_poller_destroy(&poller) == 0);
    SEE(open_descriptors() - before);
}

SCENARIO(a_forked_daemon_keeps_its_files) {
    /* libzmq closes the numbers that it knew in the parent. */
    if (!zmq_has("zestmq")) return;
    void *server = open_socket(ZMQ_SERVER), *poller = zmq_poller_new();
    zmq_fd_t exposed;
    MUST(zmq_poller_add(poller, server, NULL, ZMQ_POLLIN) == 0);
    MUST(zmq_poller_fd(poller, &exposed) == 0);
    set(server, ZMQ_RCVTIMEO, 1);
    MUST(zmq_recv(server, NULL, 0, 0) < 0);
    pid_t child = fork();
    if (child == 0) {
        enum { FILES_END = 64 };
        for (int fd = 3; fd < FILES_END; fd++) close(fd);
        for (int fd = 3; fd < FILES_END; fd++) MUST(open("log", O_WRONLY | O_CREAT, 0600) == fd);
        MUST(zmq_poller_destroy(&poller) == 0);
        end_context();
        void *own = zmq_ctx_new(), *other = zmq_socket(own, ZMQ_SERVER);
        set(other, ZMQ_RCVTIMEO, 1);
        MUST(zmq_recv(other, NULL, 0, 0) < 0 && zmq_close(other) == 0 && zmq_ctx_term(own) == 0);
        for (int fd = 3; fd < FILES_END; fd++) MUST(lseek(fd, 0, SEEK_END) == 0);
        _exit(0);
    }
    MUST(status_of(child) == 0 && zmq_poller_destroy(&poller) == 0);
}
