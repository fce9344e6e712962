/* The driver for libzmq, and for zestmq's libzmq.so.5 in its place.
 *
 * MODE, to tune it: copy (zmq_send a fresh copy instead of sharing one body); single (one thread
 * serves all sockets); io=THREADS; hwm=N. The workload: curve; topics=N; rate=PER_S;
 * work=MICROSECONDS with age (and burst=N, tally) or loss, as in ../work/main.rs; or everyday, for everyday.c. */
#include <pthread.h>
#include <sched.h>
#include <time.h>

#include "driver.h"

enum { MAX_INLINE = 33, TOPIC_LEN = 8, KEY_LEN = 32, Z85_KEY_LEN = 40, WORKING_SECONDS = 8 };

void *context;
const char *endpoint, *mode;
long size, count, width, topics;
static int copy;

/* One socket, the message that it sends or last received, and its progress. */
struct end {
    pthread_t thread;
    void *socket;
    zmq_msg_t message;
    long seen, wanted;
    double first, last;
};

static int64_t nanoseconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

double now(void) { return nanoseconds(CLOCK_MONOTONIC) / 1e9; }

int number(const char *key) {
    const char *at = strstr(mode, key);
    return at ? atoi(at + strlen(key)) : 0;
}

void set(void *socket, int option, int value) {
    CHECK(zmq_setsockopt(socket, option, &value, sizeof value) == 0);
}

/* Both ends must agree on the server's key without talking, and there is nothing to protect. */
void use_curve(void *socket, int is_server) {
    uint8_t known[KEY_LEN];
    char secret[Z85_KEY_LEN + 1], public[Z85_KEY_LEN + 1];
    CHECK(zmq_z85_encode(secret, memset(known, 7, KEY_LEN), KEY_LEN));
    if (is_server) {
        set(socket, ZMQ_CURVE_SERVER, 1);
    } else {
        CHECK(zmq_curve_public(public, secret) == 0);
        CHECK(zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, public, sizeof public) == 0);
        CHECK(zmq_curve_keypair(public, secret) == 0);
        CHECK(zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, sizeof public) == 0);
    }
    CHECK(zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, sizeof secret) == 0);
}

static struct end *open_ends(int type, long sockets) {
    struct end *ends = calloc(sockets, sizeof *ends);
    int binds = type == ZMQ_PULL || type == ZMQ_REP || type == ZMQ_XPUB || type == ZMQ_ROUTER;
    for (struct end *end = ends; end < ends + sockets; end++) {
        void *socket = zmq_socket(context, type);
        *end = (struct end){.socket = socket, .wanted = type == ZMQ_PULL ? count * width : count};
        CHECK(zmq_msg_init_size(&end->message, size) == 0);
        memset(zmq_msg_data(&end->message), 'x', size);
        int hwm = number("hwm=");
        if (hwm) set(socket, ZMQ_SNDHWM, hwm), set(socket, ZMQ_RCVHWM, hwm);
        if (type == ZMQ_XPUB) set(socket, ZMQ_XPUB_NODROP, 1), set(socket, ZMQ_XPUB_VERBOSE, 1);
        if (type == ZMQ_SUB) set(socket, ZMQ_SNDHWM, 0); /* or it drops subscriptions */
        if (strstr(mode, "loss"))
            set(socket, ZMQ_HEARTBEAT_IVL, 1000), set(socket, ZMQ_HEARTBEAT_TIMEOUT, 5000);
        if (strstr(mode, "curve")) use_curve(socket, binds);
        CHECK((binds ? zmq_bind : zmq_connect)(socket, endpoint) == 0);
    }
    return ends;
}

static void on_threads(struct end *ends, long sockets, void *(*job)(void *)) {
    for (long i = 0; i < sockets; i++)
        CHECK(pthread_create(&ends[i].thread, NULL, job, &ends[i]) == 0);
    for (long i = 0; i < sockets; i++) pthread_join(ends[i].thread, NULL);
}

static void send_body(struct end *end) {
    if (copy) {
        CHECK(zmq_send(end->socket, zmq_msg_data(&end->message), size, 0) == size);
        return;
    }
    zmq_msg_t shared;
    zmq_msg_init(&shared);
    zmq_msg_copy(&shared, &end->message);
    CHECK(zmq_msg_send(&shared, end->socket, 0) == size);
}

static void *send_all(void *end) {
    for (long i = 0; i < count; i++) send_body(end);
    return NULL;
}

/* Receives and counts one message; 0 if ZMQ_DONTWAIT found none. */
static int receive(struct end *end, zmq_msg_t *into, int flags) {
    int length = zmq_msg_recv(into, end->socket, flags);
    if (length < 0 && zmq_errno() == EAGAIN) return 0;
    if (topics) {
        CHECK(length == TOPIC_LEN);
        length = zmq_msg_recv(into, end->socket, 0);
    }
    CHECK(length == size);
    if (++end->seen == 1) end->first = now();
    if (end->seen == end->wanted) end->last = now();
    return 1;
}

static void *receive_all(void *shared) {
    struct end end = *(struct end *)shared; /* keeps the counters off other threads' cache lines */
    zmq_msg_t message;
    zmq_msg_init(&message);
    while (end.seen < end.wanted) receive(&end, &message, 0);
    *(struct end *)shared = end;
    return NULL;
}

static void receive_polling(struct end *ends) {
    zmq_pollitem_t *items = calloc(width, sizeof *items);
    for (long i = 0; i < width; i++) items[i] = (zmq_pollitem_t){ends[i].socket, 0, ZMQ_POLLIN, 0};
    for (long left = count * width; left > 0;) {
        CHECK(zmq_poll(items, width, -1) > 0);
        for (long i = 0; i < width; i++)
            while (items[i].revents && receive(&ends[i], &ends[i].message, ZMQ_DONTWAIT)) left--;
    }
}

static void report_throughput(const struct end *ends, long sockets) {
    double first = ends->first, last = ends->last;
    long seen = 0;
    for (const struct end *end = ends; end < ends + sockets; end++) {
        seen += end->seen;
        if (end->first < first) first = end->first;
        if (end->last > last) last = end->last;
    }
    printf("%.0f %ld\n", (seen - 1) / (last - first), seen);
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The first tenth is warm-up. */
void report_latency(double *micros) {
    double *kept = micros + count / 10;
    long length = count - count / 10;
    qsort(kept, length, sizeof *kept, ascending);
    printf("%.2f %.2f\n", kept[length / 2], kept[length * 99 / 100]);
}

static void push(void) {
    struct end *ends = open_ends(ZMQ_PUSH, width);
    if (width == 1)
        send_all(ends);
    else if (strstr(mode, "single"))
        for (long i = 0; i < count * width; i++) send_body(&ends[i % width]);
    else
        on_threads(ends, width, send_all);
}

static void pull(void) {
    struct end *end = open_ends(ZMQ_PULL, 1);
    receive_all(end);
    report_throughput(end, 1);
}

/* Returns the seconds for which it had the CPU, which it judges as ../work/main.rs does. */
static double compute(void) {
    double last = now(), end = last + number("work=") / 1e6, computed = 0;
    while (last < end) {
        double step = now() - last;
        last += step;
        if (step < 1e-6) computed += step;
    }
    return computed;
}

static void push_paced(void) {
    void *socket = open_ends(ZMQ_PUSH, 1)->socket;
    int64_t *body = calloc(1, size);
    /* One message that is not measured. The wait for the connection falls in the warm-up. */
    CHECK(zmq_send(socket, body, size, 0) == size);
    double start = now(), computed = 0, period = number("rate=") ? 1.0 / number("rate=") : 0;
    int computes = strstr(mode, "age") != NULL, burst = number("burst=") ? number("burst=") : 1;
    for (long sent = 0; sent < count; sent++) {
        while (now() - start < sent * period) sched_yield();
        if (computes && sent % burst == 0) computed += compute();
        *body = nanoseconds(CLOCK_REALTIME);
        CHECK(zmq_send(socket, body, size, 0) == size);
    }
    if (strstr(mode, "tally")) printf("%.9f\n", computed), fflush(stdout);
}

static void pull_paced(void) {
    void *socket = open_ends(ZMQ_PULL, 1)->socket;
    int64_t *body = malloc(size);
    double *delays = malloc(count * sizeof *delays);
    CHECK(zmq_recv(socket, body, size, 0) == size);
    for (long i = 0; i < count; i++) {
        CHECK(zmq_recv(socket, body, size, 0) == size);
        delays[i] = (nanoseconds(CLOCK_REALTIME) - *body) / 1e3;
    }
    report_latency(delays);
}

/* The end is marked until the receiver has gone, since any one mark may be lost as well. */
static void push_marked(void) {
    struct end *end = open_ends(ZMQ_PUSH, 1);
    send_body(end), send_all(end);
    for (zmq_pollitem_t input = {NULL, 0, ZMQ_POLLIN, 0}; zmq_poll(&input, 1, 100) == 0;)
        zmq_send(end->socket, "", 0, ZMQ_DONTWAIT);
}

static void pull_slowly(void) {
    struct end *end = open_ends(ZMQ_PULL, 1);
    CHECK(zmq_msg_recv(&end->message, end->socket, 0) == size);
    double start = now();
    for (; end->seen < count && zmq_msg_recv(&end->message, end->socket, 0) == size; end->seen++)
        if (now() - start < WORKING_SECONDS) compute();
    printf("%ld %ld\n", count - end->seen, end->seen);
}

/* Every topic, one after the other. */
static char *topic_names(void) {
    char *names = malloc(topics * TOPIC_LEN + 1);
    for (long i = 0; i < topics; i++) sprintf(names + i * TOPIC_LEN, "%0*ld", TOPIC_LEN, i);
    return names;
}

static void publish(void) {
    struct end *end = open_ends(ZMQ_XPUB, 1);
    char notice, *names = topic_names();
    for (long i = 0; i < (topics ? topics : width); i++)
        CHECK(zmq_recv(end->socket, &notice, 1, 0) > 0);
    if (!topics) {
        send_all(end);
        return;
    }
    for (long i = 0; i < count * width; i++) {
        CHECK(zmq_send(end->socket, names + i % topics * TOPIC_LEN, TOPIC_LEN, ZMQ_SNDMORE) > 0);
        send_body(end);
    }
}

static void subscribe(void) {
    struct end *ends = open_ends(ZMQ_SUB, width);
    char *names = topic_names();
    for (long i = 0; i < (topics ? topics : width); i++) {
        const char *prefix = topics ? names + i * TOPIC_LEN : "";
        size_t length = topics ? TOPIC_LEN : 0;
        CHECK(zmq_setsockopt(ends[i % width].socket, ZMQ_SUBSCRIBE, prefix, length) == 0);
    }
    if (strstr(mode, "single"))
        receive_polling(ends);
    else
        on_threads(ends, width, receive_all);
    report_throughput(ends, width);
}

static void ask(void) {
    void *socket = open_ends(ZMQ_REQ, 1)->socket;
    char *body = calloc(1, size);
    double *laps = malloc(count * sizeof *laps), start = now();
    for (long i = 0; i < count; i++) {
        CHECK(zmq_send(socket, body, size, 0) == size && zmq_recv(socket, body, size, 0) == size);
        double end = now();
        laps[i] = (end - start) * 1e6, start = end;
    }
    report_latency(laps);
}

static void ask_ahead(void) {
    struct end *end = open_ends(ZMQ_DEALER, 1);
    zmq_msg_t reply;
    zmq_msg_init(&reply);
    for (long i = 0; i < width && i < count; i++) send_body(end);
    for (long answered = 0; answered < count; answered++) {
        receive(end, &reply, 0);
        if (answered + width < count) send_body(end);
    }
    report_throughput(end, 1);
}

static void echo(int type) {
    struct end *end = open_ends(type, 1);
    zmq_msg_t *frame = &end->message;
    for (long i = 0; i < count; i++) {
        if (type == ZMQ_ROUTER) {
            CHECK(zmq_msg_recv(frame, end->socket, 0) > 0);
            CHECK(zmq_msg_send(frame, end->socket, ZMQ_SNDMORE) > 0);
        }
        CHECK(zmq_msg_recv(frame, end->socket, 0) == size);
        CHECK(zmq_msg_send(frame, end->socket, 0) == size);
    }
}

static void *play(void *role) {
    int is_timed = number("rate=") || strstr(mode, "age"), may_lose = strstr(mode, "loss") != NULL;
    if (!strcmp(role, "pull")) return (is_timed ? pull_paced : may_lose ? pull_slowly : pull)(), NULL;
    if (!strcmp(role, "sub")) return subscribe(), NULL;
    if (!strcmp(role, "req")) return ask(), NULL;
    if (!strcmp(role, "dealer")) return ask_ahead(), NULL;

    if (!strcmp(role, "push")) (is_timed ? push_paced : may_lose ? push_marked : push)();
    else if (!strcmp(role, "pub")) publish();
    else if (!strcmp(role, "rep")) echo(ZMQ_REP);
    else if (!strcmp(role, "router")) echo(ZMQ_ROUTER);
    else fprintf(stderr, "unknown role %s\n", (char *)role), exit(2);
    while (getchar() != EOF) {} /* stdin closes once all was delivered */
    return NULL;
}

int main(int argc, char **argv) {
    if (argc == 2 && !strcmp(argv[1], "--version")) {
        int major, minor, patch;
        zmq_version(&major, &minor, &patch);
        return printf("%d.%d.%d\n", major, minor, patch), 0;
    }
    if (argc != 6) return fputs("usage: ROLE ENDPOINT SIZE COUNT WIDTH\n", stderr), 2;
    char *role = strtok(argv[1], "+"), *second_role = strtok(NULL, "+");
    endpoint = argv[2], size = atol(argv[3]), count = atol(argv[4]), width = atol(argv[5]);
    mode = getenv("MODE") ? getenv("MODE") : "";
    topics = number("topics="), copy = strstr(mode, "copy") || size <= MAX_INLINE;
    context = zmq_ctx_new();
    if (number("io=")) CHECK(zmq_ctx_set(context, ZMQ_IO_THREADS, number("io=")) == 0);

    pthread_t thread;
    void *(*player)(void *) = strstr(mode, "everyday") ? play_everyday : play;
    if (second_role) CHECK(pthread_create(&thread, NULL, player, second_role) == 0);
    player(role);
    fflush(stdout), _exit(0); /* exit() would wait for the other thread's lock on stdin */
}
