/* Timeouts, polling, ZMQ_FD, signals, termination, threads and fork. */
#include "harness.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

static bool signalled(void *socket, int timeout) {
    return poll(&(struct pollfd){get(socket, ZMQ_FD), POLLIN, 0}, 1, timeout) == 1;
}

/* Waits as an event loop does: on the descriptor alone, and then asks for the events. */
static bool loop_sees(void *socket, int event) {
    while (signalled(socket, PATIENCE_MS))
        if (events(socket) & event) return true;
    return false;
}

SCENARIO(timeouts) {
    void *dealer = open_socket(ZMQ_DEALER);
    for (int timeout = 0; timeout <= 60; timeout += 60) {
        set(dealer, ZMQ_RCVTIMEO, timeout), set(dealer, ZMQ_SNDTIMEO, timeout);
        long start = now_ms();
        SEE(zmq_recv(dealer, NULL, 0, 0));
        SEE(zmq_send(dealer, "", 0, 0));
        SEE(zmq_poll(&(zmq_pollitem_t){dealer, 0, ZMQ_POLLIN, 0}, 1, timeout));
        SEE(zmq_poll(NULL, 0, timeout));
        SEE(now_ms() - start >= 4 * timeout - 8);
    }
}

SCENARIO(polling_sockets_and_descriptors) {
    int ends[2];
    void *first = open_socket(ZMQ_PAIR), *second = open_socket(ZMQ_PAIR);
    MUST(pipe(ends) == 0);
    link_inproc(first, second);
    zmq_pollitem_t items[] = {{first, 0, ZMQ_POLLIN, 9},     {first, 0, ZMQ_POLLOUT, 9},
                              {second, 0, 0, 9},             {NULL, ends[0], ZMQ_POLLIN, 9},
                              {NULL, ends[1], ZMQ_POLLOUT, 9}, {NULL, -1, ZMQ_POLLIN, 9}};
    for (int step = 0; step < 3; step++) {
        if (step == 1) put(second, "x"), MUST(write(ends[1], "x", 1) == 1);
        if (step == 2) close(ends[1]), items[4].fd = -1;
        const char *all = outcome(zmq_poll(items, COUNT(items), -1));
        for (size_t i = 0; i < COUNT(items); i++) all = text("%s %d", all, items[i].revents);
        note(text("step %d", step), all);
    }
    // A libzmq with its drafts crashes on these.
    if (zmq_has("zestmq")) {
        MUST(zmq_poll(items, -1, 0) < 0 && errno == EINVAL);
        MUST(zmq_poll(NULL, 1, 0) < 0 && errno == EFAULT);
    }
}

SCENARIO(the_descriptor_signals_both_directions) {
    for (int tcp = 0; tcp < 2; tcp++) {
        void *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL);
        set(push, ZMQ_IMMEDIATE, 1), set(push, ZMQ_SNDHWM, 1), set(pull, ZMQ_RCVHWM, 1);
        get(pull, ZMQ_FD), zmq_bind(push, tcp ? "tcp://127.0.0.1:*" : "inproc://a");
        SEE(events(push));
        zmq_connect(pull, last_endpoint(push));
        SEE(loop_sees(push, ZMQ_POLLOUT));
        for (int i = 0; i < 3; i++) {
            /* Each of these must leave the descriptor ready to signal again. */
            if (i == 0) SEE(events(pull));
            if (i == 1) SEE(zmq_recv(pull, NULL, 0, ZMQ_DONTWAIT));
            if (i == 2) SEE(zmq_poll(&(zmq_pollitem_t){pull, 0, ZMQ_POLLIN, 0}, 1, 1));
            put(push, "x");
            SEE(loop_sees(pull, ZMQ_POLLIN));
            take(pull);
        }
        if (tcp) continue;
        fill(push, "x"), events(push);
        SEE(signalled(push, 0));
        drain(pull);
        SEE(loop_sees(push, ZMQ_POLLOUT));
        SEE(signalled(push, 0));
    }
}

SCENARIO(a_bind_or_connect_signals_the_descriptor) {
    for (int is_read_first = 0; is_read_first < 2; is_read_first++) {
        void *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL);
        if (is_read_first) SEE(signalled(push, 0)), SEE(signalled(pull, 0));
        zmq_bind(push, "tcp://127.0.0.1:*");
        SEE(signalled(push, 0));
        SEE(events(push));
        SEE(signalled(push, 0));
        zmq_connect(pull, last_endpoint(push));
        MUST(zmq_poll(&(zmq_pollitem_t){push, 0, ZMQ_POLLOUT, 0}, 1, PATIENCE_MS) == 1);
        SEE(signalled(pull, 0));
    }
}

static void ignore(int signal) { (void)signal; }

static void *pester(void *victim) {
    for (int i = 0; i < PATIENCE_MS / 10; i++) usleep(10000), pthread_kill(*(pthread_t *)victim, SIGUSR1);
    return NULL;
}

/* zestmq begins to spin after a few waits, and is asked never to stop. */
SCENARIO(signals_interrupt_a_wait_that_spins) {
    setenv("ZESTMQ_BUSY_POLL", "3600000000", 1);
    void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    link_tcp(pull, push), set(pull, ZMQ_RCVTIMEO, -1);
    pthread_t self = pthread_self(), thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    pthread_create(&thread, NULL, pester, &self);
    for (int i = 0; i < 30; i++) SEE(zmq_recv(pull, NULL, 0, 0));
    pthread_cancel(thread), pthread_join(thread, NULL);
}

SCENARIO(signals_interrupt_every_wait) {
    void *dealer = open_socket(ZMQ_DEALER), *push = open_socket(ZMQ_PUSH), *pull = open_socket(ZMQ_PULL);
    set(dealer, ZMQ_RCVTIMEO, -1), set(dealer, ZMQ_SNDTIMEO, -1);
    pthread_t self = pthread_self(), thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, NULL);
    pthread_create(&thread, NULL, pester, &self);
    SEE(zmq_recv(dealer, NULL, 0, 0));
    SEE(zmq_send(dealer, "", 0, 0));
    SEE(zmq_poll(&(zmq_pollitem_t){dealer, 0, ZMQ_POLLIN, 0}, 1, -1));
    SEE(zmq_proxy(pull, push, NULL));
    SEE(zmq_ctx_term(context));
    pthread_cancel(thread), pthread_join(thread, NULL);
    close_socket(dealer), close_socket(push), close_socket(pull);
    SEE(zmq_ctx_term(context));
    context = NULL;
}

/* Calls `visit` with the status file of each thread but this one. */
static int other_threads(void (*visit)(const char *status)) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; (thread = readdir(threads));) {
        if (atoi(thread->d_name) == 0 || atoi(thread->d_name) == gettid()) continue;
        char status[4096] = "";
        int fd = open(text("/proc/self/task/%s/status", thread->d_name), O_RDONLY);
        if (read(fd, status, sizeof status - 1) > 0) visit(status), count++;
        close(fd);
    }
    closedir(threads);
    return count;
}

static bool all_block = true, any_named, any_pinned;
static int cpu;

static void inspect(const char *status) {
    unsigned long long wanted = 1ull << (SIGINT - 1) | 1ull << (SIGTERM - 1) | 1ull << (SIGALRM - 1);
    all_block &= (strtoull(strstr(status, "SigBlk:") + 7, NULL, 16) & wanted) == wanted;
    any_named |= strstr(status, "Name:\t42/ZMQbg/IO") != NULL;
    any_pinned |= strstr(status, text("Cpus_allowed_list:\t%d\n", cpu)) != NULL;
}

SCENARIO(background_threads) {
    cpu = sched_getcpu();
    zmq_ctx_set(context, ZMQ_THREAD_NAME_PREFIX, 42), zmq_ctx_set(context, ZMQ_THREAD_AFFINITY_CPU_ADD, cpu);
    note("threads before the first socket", outcome(other_threads(inspect)));
    void *pull = open_socket(ZMQ_PULL), *push = open_socket(ZMQ_PUSH);
    zmq_connect(push, text("tcp://localhost%s", strrchr(bind_tcp(pull), ':'))), put(push, "x"), take(pull);
    MUST(other_threads(inspect) > 0);
    SEE(all_block);
    SEE(any_named);
    SEE(any_pinned);
}

SCENARIO(a_vanished_peer_raises_no_sigpipe) {
    static char body[20000];
    void *pub = open_socket(ZMQ_XPUB), *rep = open_socket(ZMQ_REP);
    signal(SIGPIPE, SIG_DFL);
    for (int i = 0; i < 10; i++) {
        int fd = wire_peer(pub, 1, "SUB");
        wire_put_frame(fd, 0, text("%%01%%00%d", i)), take(pub), close(fd);
        body[1] = '0' + i;
        for (int n = 0; n < 100; n++) zmq_send(pub, body, sizeof body, 0);
        take(pub);
        wire_put(fd = wire_peer(rep, 1, "REQ"), "%01%00%00%00"), take(rep), close(fd);
        zmq_send(rep, body, sizeof body, 0);
    }
    note("survived", "yes");
}

static void *shut_down(void *unused) {
    usleep(20000); /* either order must give ETERM; this makes the harder one likely */
    zmq_ctx_shutdown(context);
    return unused;
}

SCENARIO(shutdown_ends_every_wait) {
    for (int wait = 0; wait < 4; wait++) {
        void *dealer = open_socket(ZMQ_DEALER), *other = open_socket(ZMQ_DEALER);
        pthread_t thread;
        pthread_create(&thread, NULL, shut_down, NULL);
        if (wait == 0) SEE(zmq_recv(dealer, NULL, 0, 0));
        if (wait == 1) SEE(zmq_send(dealer, "", 0, 0));
        if (wait == 2) SEE(zmq_poll(&(zmq_pollitem_t){dealer, 0, ZMQ_POLLIN, 0}, 1, -1));
        if (wait == 3) SEE(zmq_device(ZMQ_QUEUE, dealer, other));
        pthread_join(thread, NULL), end_context();
        context = zmq_init(1);
    }
}

SCENARIO(after_shutdown) {
    void *dealer = open_socket(ZMQ_DEALER);
    get(dealer, ZMQ_FD), zmq_ctx_shutdown(context);
    SEE(signalled(dealer, PATIENCE_MS));
    SEE(events(dealer));
    SEE(get(dealer, ZMQ_TYPE));
    SEE(zmq_setsockopt(dealer, ZMQ_LINGER, &(int){0}, sizeof(int)));
    SEE(zmq_bind(dealer, "inproc://a"));
    SEE(zmq_connect(dealer, "inproc://a"));
    SEE(zmq_disconnect(dealer, "inproc://a"));
    SEE(zmq_socket_monitor(dealer, "inproc://a", ZMQ_EVENT_ALL));
    SEE(zmq_socket(context, ZMQ_PAIR) ? 0 : -1);
    SEE(zmq_ctx_get(context, ZMQ_IO_THREADS));
}

SCENARIO(linger_can_be_cut_after_shutdown) {
    void *push = open_socket(ZMQ_PUSH);
    set(push, ZMQ_LINGER, -1), zmq_connect(push, unused_endpoint()), put(push, "x");
    zmq_ctx_shutdown(context);
    SEE(zmq_setsockopt(push, ZMQ_LINGER, &(int){0}, sizeof(int)));
}

SCENARIO(pointers_that_are_not_handles) {
    void *impostors[] = {NULL, calloc(1, 8192), memset(malloc(8192), 0xCA, 8192)};
    zmq_msg_t message;
    zmq_msg_init(&message);
    for (size_t i = 0; i < COUNT(impostors); i++) {
        void *it = impostors[i];
        SEE(get(it, ZMQ_TYPE));
        SEE(zmq_setsockopt(it, ZMQ_LINGER, &(int){0}, sizeof(int)));
        SEE(zmq_bind(it, "inproc://a"));
        SEE(zmq_connect(it, "inproc://a"));
        SEE(zmq_send(it, "", 0, 0));
        SEE(zmq_msg_recv(&message, it, 0));
        SEE(zmq_socket_monitor(it, NULL, 0));
        SEE(zmq_close(it));
        SEE(zmq_socket(it, ZMQ_PAIR) ? 0 : -1);
        SEE(zmq_ctx_get(it, ZMQ_IO_THREADS));
        SEE(zmq_ctx_shutdown(it));
        SEE(zmq_term(it));
        SEE(zmq_timers_execute(it));
        if (it) SEE(zmq_poll(&(zmq_pollitem_t){it, 0, ZMQ_POLLIN, 0}, 1, 0));
    }
    SEE(zmq_proxy(NULL, NULL, NULL));
    SEE(zmq_init(-1) ? 0 : -1);
}

SCENARIO(limits_on_sockets) {
    zmq_ctx_set(context, ZMQ_MAX_SOCKETS, 3);
    void *last = NULL, *again = NULL;
    for (int i = 0; i < 3; i++) last = open_socket(ZMQ_PAIR);
    SEE(zmq_socket(context, ZMQ_PAIR) ? 0 : -1);
    close_socket(last);
    for (long limit = now_ms() + PATIENCE_MS; !again && now_ms() < limit;) again = zmq_socket(context, ZMQ_PAIR);
    SEE(zmq_close(again));
}

SCENARIO(running_out_of_descriptors) {
    void *sockets[64];
    size_t count = 0;
    open_socket(ZMQ_PAIR), setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 40});
    while (count < COUNT(sockets) && (sockets[count] = zmq_socket(context, ZMQ_PAIR))) count++;
    note("zmq_socket", count < COUNT(sockets) ? outcome(-1) : "never fails");
    while (count) zmq_close(sockets[--count]);
}

static void echo_once(void *socket) { put(socket, take(socket)); }

SCENARIO(sockets_move_between_threads) {
    void *req = open_socket(ZMQ_REQ), *rep = open_socket(ZMQ_REP);
    link_tcp(rep, req);
    for (int i = 0; i < 3; i++) {
        void *thread = zmq_threadstart(echo_once, rep);
        put(req, text("%d", i));
        SHOW(take(req));
        zmq_threadclose(thread);
    }
}
