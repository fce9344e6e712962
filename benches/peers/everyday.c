/* libzmq's side of the everyday workloads. ../everyday has the same ones, and lists their MODE. */
#include <pthread.h>

#include "driver.h"

enum { SMALLEST_MIXED = 24, TOPIC_LEN = 8, MOST_SOCKETS = 64 };
static const size_t ENVELOPE[] = {12, 40};

/* One role's state. Two threads of one process share none. */
struct role {
    int is_mixed, is_whole, has_envelope;
    void *sockets[MOST_SOCKETS];
    long opened, seen, wanted;
    uint64_t next[MOST_SOCKETS];
    double first;
    uint8_t *buffer;
    zmq_msg_t frame;
};

static int flag(const char *word) { return strstr(mode, word) != NULL; }

static void *open_socket(struct role *role, int type) {
    CHECK(role->opened < MOST_SOCKETS);
    void *socket = role->sockets[role->opened++] = zmq_socket(context, type);
    if (number("hwm=")) set(socket, ZMQ_SNDHWM, number("hwm=")), set(socket, ZMQ_RCVHWM, number("hwm="));
    if (flag("curve")) use_curve(socket, type == ZMQ_PULL);
    return socket;
}

static void *bound(void *socket, const char *at) { return CHECK(zmq_bind(socket, at) == 0), socket; }
static void *dialled(void *socket, const char *to) { return CHECK(zmq_connect(socket, to) == 0), socket; }

static long size_of(const struct role *role, uint64_t serial) {
    long scattered = ((uint32_t)serial * 2654435761u) >> 16;
    return role->is_mixed ? SMALLEST_MIXED + (scattered * (size - SMALLEST_MIXED + 1) >> 16) : size;
}

static void put(struct role *role, void *socket, uint64_t serial) {
    for (int i = 0; role->has_envelope && i < 2; i++)
        CHECK(zmq_send(socket, role->buffer, ENVELOPE[i], ZMQ_SNDMORE) > 0);
    if (role->is_whole) { /* built in place, which saves libzmq a copy */
        zmq_msg_t body;
        CHECK(zmq_msg_init_size(&body, size) == 0);
        memcpy(memset(zmq_msg_data(&body), (uint8_t)serial, size), &serial, 8);
        CHECK(zmq_msg_send(&body, socket, 0) > 0);
    } else {
        CHECK(zmq_send(socket, memcpy(role->buffer, &serial, 8), size_of(role, serial), 0) > 0);
    }
}

/* Checks a message's shape, and returns its number; -1 if ZMQ_DONTWAIT found none. */
static int64_t take(struct role *role, void *socket, int flags) {
    int length = zmq_msg_recv(&role->frame, socket, flags);
    if (length < 0 && zmq_errno() == EAGAIN) return -1;
    for (int i = role->has_envelope ? 2 : topics > 0; i > 0; i--)
        length = zmq_msg_recv(&role->frame, socket, 0);
    uint64_t serial;
    const uint8_t *body = zmq_msg_data(&role->frame);
    CHECK(length >= 8 && !zmq_msg_more(&role->frame));
    memcpy(&serial, body, 8);
    CHECK(length == size_of(role, serial));
    if (role->is_whole) CHECK(body[8] == (uint8_t)serial && !memcmp(body + 8, body + 9, length - 9));
    return serial;
}

static void record(struct role *role) {
    if (++role->seen == 1) role->first = now();
    if (role->seen < role->wanted) return;
    printf("%.0f %ld\n", (role->seen - 1) / (now() - role->first), role->seen);
    fflush(stdout), _exit(0);
}

/* One thread serves all the sockets, which is the fastest on two cores. */
static void serve(struct role *role, void (*handle)(struct role *, long index, uint64_t serial)) {
    zmq_pollitem_t items[MOST_SOCKETS];
    for (long i = 0; i < role->opened; i++) items[i] = (zmq_pollitem_t){role->sockets[i], 0, ZMQ_POLLIN, 0};
    while (zmq_poll(items, role->opened, -1) > 0)
        for (long i = 0; i < role->opened; i++)
            for (int64_t serial; items[i].revents && (serial = take(role, items[i].socket, ZMQ_DONTWAIT)) >= 0;)
                handle(role, i, serial), record(role);
    CHECK(!"zmq_poll");
}

static void check_rising(struct role *role, long index, uint64_t serial) {
    CHECK(serial >= role->next[index]);
    role->next[index] = serial + 1;
}

static void check_next(struct role *role, long index, uint64_t serial) {
    uint64_t position = role->next[index]++;
    CHECK(serial == (topics ? position * width + index : position));
}

static void ask_again(struct role *role, long index, uint64_t serial) {
    check_next(role, index, serial);
    if ((long)serial + width < count) put(role, role->sockets[index], serial + width);
}

static void push(struct role *role) {
    void *socket = open_socket(role, ZMQ_PUSH);
    if (flag("deal")) {
        CHECK(zmq_socket_monitor(socket, "inproc://peers", ZMQ_EVENT_HANDSHAKE_SUCCEEDED) == 0);
        void *monitor = dialled(open_socket(role, ZMQ_PAIR), "inproc://peers");
        bound(socket, endpoint);
        for (long i = 0; i < 2 * width; i++) CHECK(zmq_msg_recv(&role->frame, monitor, 0) > 0);
    } else {
        dialled(socket, endpoint);
    }
    for (long i = 0; i < count * width; i++) put(role, socket, i);
}

static void pull(struct role *role) {
    if (flag("deal")) {
        for (long i = 0; i < width; i++) dialled(open_socket(role, ZMQ_PULL), endpoint);
        serve(role, check_rising);
    }
    for (void *socket = bound(open_socket(role, ZMQ_PULL), endpoint);; record(role))
        CHECK(take(role, socket, 0) == role->seen);
}

static void publish(struct role *role) {
    void *socket = open_socket(role, ZMQ_XPUB);
    set(socket, ZMQ_XPUB_NODROP, 1), set(socket, ZMQ_XPUB_VERBOSE, 1), bound(socket, endpoint);
    char *names = malloc(topics * TOPIC_LEN + 1);
    for (long i = 0; i < topics; i++) sprintf(names + i * TOPIC_LEN, "%ld.%06ld", i % width, i);
    for (long i = 0; i < width; i++) CHECK(zmq_msg_recv(&role->frame, socket, 0) > 0);
    for (long i = 0, topic = 0; i < (topics ? count * width : count); i++) {
        if (topics) CHECK(zmq_send(socket, names + topic * TOPIC_LEN, TOPIC_LEN, ZMQ_SNDMORE) > 0);
        put(role, socket, i);
        if (++topic == topics) topic = 0;
    }
}

static void subscribe(struct role *role) {
    for (long i = 0; i < width; i++) {
        char prefix[] = {'0' + i, '.'};
        void *socket = dialled(open_socket(role, ZMQ_SUB), endpoint);
        CHECK(zmq_setsockopt(socket, ZMQ_SUBSCRIBE, prefix, topics ? sizeof prefix : 0) == 0);
    }
    serve(role, check_next);
}

static void ask_ahead(struct role *role) {
    role->wanted = count * number("clients=");
    while (role->opened < number("clients=")) {
        void *socket = dialled(open_socket(role, ZMQ_DEALER), endpoint);
        for (long i = 0; i < width && i < count; i++) put(role, socket, i);
    }
    serve(role, ask_again);
}

static void ask(struct role *role, int type) {
    void *socket = dialled(open_socket(role, type), endpoint);
    double *laps = malloc(count * sizeof *laps);
    for (long i = 0, pause = number("pause="); i < count; i++) {
        if (pause) usleep(pause);
        double start = now();
        put(role, socket, i), CHECK(take(role, socket, 0) == i);
        laps[i] = (now() - start) * 1e6;
    }
    report_latency(laps), fflush(stdout), _exit(0);
}

static void echo(struct role *role, int type) {
    for (void *socket = bound(open_socket(role, type), endpoint);;) {
        CHECK(zmq_msg_recv(&role->frame, socket, 0) > 0);
        CHECK(zmq_msg_send(&role->frame, socket, zmq_msg_more(&role->frame) ? ZMQ_SNDMORE : 0) > 0);
    }
}

static void forward(struct role *role) {
    char *front = strtok(strdup(endpoint), ",");
    void *backend = dialled(open_socket(role, ZMQ_PUSH), strtok(NULL, ","));
    CHECK(zmq_proxy(bound(open_socket(role, ZMQ_PULL), front), backend, NULL) == 0);
}

#ifdef ZMQ_BUILD_DRAFT_API
static const char GROUP[] = "prices";

static void broadcast(struct role *role) {
    void *socket = open_socket(role, ZMQ_RADIO);
    CHECK(zmq_socket_monitor(socket, "inproc://peers", ZMQ_EVENT_HANDSHAKE_SUCCEEDED) == 0);
    void *monitor = dialled(open_socket(role, ZMQ_PAIR), "inproc://peers");
    set(socket, ZMQ_XPUB_NODROP, 1), bound(socket, endpoint);
    CHECK(zmq_msg_recv(&role->frame, monitor, 0) > 0);
    zmq_sleep(1); /* nothing tells a RADIO that a JOIN has come */
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        zmq_msg_t body;
        CHECK(zmq_msg_init_size(&body, size) == 0 && zmq_msg_set_group(&body, GROUP) == 0);
        memcpy(zmq_msg_data(&body), memcpy(role->buffer, &i, 8), size);
        CHECK(zmq_msg_send(&body, socket, 0) > 0);
    }
}

static void play_draft(struct role *role, const char *name) {
    if (!strcmp(name, "rep")) echo(role, ZMQ_SERVER);
    else if (!strcmp(name, "req")) ask(role, ZMQ_CLIENT);
    else if (!strcmp(name, "pub")) broadcast(role);
    else {
        void *socket = open_socket(role, ZMQ_DISH);
        CHECK(zmq_join(socket, GROUP) == 0);
        for (dialled(socket, endpoint);; record(role))
            CHECK(take(role, socket, 0) == role->seen && !strcmp(zmq_msg_group(&role->frame), GROUP));
    }
}
#else
static void play_draft(struct role *role, const char *name) { CHECK(!role && !name); }
#endif

/* The end that reports exits by itself. */
static void *exit_with_stdin(void *unused) {
    for (char byte; read(0, &byte, 1) > 0;) {}
    return _exit(0), unused;
}

void *play_everyday(void *name) {
    struct role role = {flag("mixed"), flag("whole"), flag("frames"), .wanted = count * width,
                        .buffer = calloc(1, size)};
    zmq_msg_init(&role.frame);
    pthread_t watcher;
    CHECK(pthread_create(&watcher, NULL, exit_with_stdin, NULL) == 0);
    if (flag("ws")) endpoint = memcpy(strdup(endpoint + 1), "ws", 2); /* in place of tcp */
    if (flag("draft")) play_draft(&role, name);
    else if (!strcmp(name, "push")) push(&role);
    else if (!strcmp(name, "pull")) pull(&role);
    else if (!strcmp(name, "pub")) publish(&role);
    else if (!strcmp(name, "sub")) subscribe(&role);
    else if (!strcmp(name, "dealer")) ask_ahead(&role);
    else if (!strcmp(name, "router")) echo(&role, ZMQ_ROUTER);
    else if (!strcmp(name, "req")) ask(&role, ZMQ_REQ);
    else if (!strcmp(name, "rep")) echo(&role, ZMQ_REP);
    else if (!strcmp(name, "proxy")) forward(&role);
    else fprintf(stderr, "unknown role %s\n", (char *)name), exit(2);
    return pthread_join(watcher, NULL), NULL;
}
