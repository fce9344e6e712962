/* Proxies, timers, counters, and what the library says about itself. */
#include "harness.h"

static void *ends[4], *users[4];
enum { FRONT, BACK, CAPTURE, CONTROL };

static void run_proxy(void *result) {
    *(int *)result = zmq_proxy_steerable(ends[FRONT], ends[BACK], ends[CAPTURE], ends[CONTROL]);
}

static void open_end(int end, int type, int user_type) {
    link_inproc(ends[end] = open_socket(type), users[end] = named_socket(user_type, "user"));
}

SCENARIO(steerable_proxy) {
    open_end(FRONT, ZMQ_ROUTER, ZMQ_REQ), open_end(BACK, ZMQ_DEALER, ZMQ_REP);
    open_end(CAPTURE, ZMQ_PUSH, ZMQ_PULL), open_end(CONTROL, ZMQ_PAIR, ZMQ_PAIR);
    int result = 9;
    void *thread = zmq_threadstart(run_proxy, &result);
    put(users[FRONT], "ask|ing");
    SHOW(take(users[BACK]));
    put(users[BACK], "answer");
    SHOW(take(users[FRONT]));
    SHOW(take(users[CAPTURE]));
    SHOW(take(users[CAPTURE]));
    put(users[CONTROL], "PAUSE"), put(users[CONTROL], "STATISTICS");
    note("statistics", take(users[CONTROL]));
    put(users[FRONT], "held");
    SHOW(take_none(users[BACK]));
    put(users[CONTROL], "RESUME");
    SHOW(take(users[BACK]));
    put(users[CONTROL], "TERMINATE"), zmq_threadclose(thread);
    SEE(result);
}

SCENARIO(a_proxy_forwards_subscriptions) {
    open_end(FRONT, ZMQ_XSUB, ZMQ_XPUB), open_end(BACK, ZMQ_XPUB, ZMQ_SUB), open_end(CONTROL, ZMQ_PULL, ZMQ_PUSH);
    int result;
    void *thread = zmq_threadstart(run_proxy, &result);
    set_text(users[BACK], ZMQ_SUBSCRIBE, "a");
    SHOW(take(users[FRONT]));
    put(users[FRONT], "b"), put(users[FRONT], "a|1");
    SHOW(take(users[BACK]));
    put(users[CONTROL], "TERMINATE"), zmq_threadclose(thread);
}

SCENARIO(a_proxy_may_reflect) {
    open_end(FRONT, ZMQ_ROUTER, ZMQ_DEALER), open_end(CONTROL, ZMQ_PAIR, ZMQ_PAIR);
    ends[BACK] = ends[FRONT];
    int result;
    void *thread = zmq_threadstart(run_proxy, &result);
    put(users[FRONT], "echo");
    SHOW(take(users[FRONT]));
    put(users[CONTROL], "TERMINATE"), zmq_threadclose(thread);
}

SCENARIO(a_proxy_waits_for_its_backend) {
    open_end(FRONT, ZMQ_PULL, ZMQ_PUSH), open_end(CONTROL, ZMQ_PAIR, ZMQ_PAIR);
    zmq_bind(ends[BACK] = open_socket(ZMQ_PUSH), "inproc://back");
    put(users[FRONT], "early");
    int result;
    void *thread = zmq_threadstart(run_proxy, &result), *late = open_socket(ZMQ_PULL);
    zmq_connect(late, "inproc://back");
    SHOW(take(late));
    put(users[CONTROL], "TERMINATE"), zmq_threadclose(thread);
}

static const char *fired = "";

static void record(int id, void *name) { fired = text("%s%s%d ", fired, (char *)name, id); }

static void cancel_self(int id, void *timers) { record(id, "once"), zmq_timers_cancel(timers, id); }

SCENARIO(timers) {
    enum { HOUR = 3600000 };
    void *timers = zmq_timers_new();
    SEE((errno = 0, zmq_timers_timeout(timers) == -1));
    SEE(zmq_timers_add(timers, 1, NULL, NULL));
    SEE(zmq_timers_add(timers, HOUR, record, "slow"));
    SEE(zmq_timers_add(timers, HOUR, record, "quick"));
    SEE(zmq_timers_add(timers, 30, cancel_self, timers));
    SEE(zmq_timers_set_interval(timers, 2, 40));
    for (int round = 0; round < 2; round++) {
        zmq_poll(NULL, 0, 45);
        SEE(zmq_timers_timeout(timers));
        SEE(zmq_timers_execute(timers));
    }
    SEE(strstr(fired, "once3") && strstr(strstr(fired, "quick2") + 1, "quick2"));
    SEE(strlen(fired));
    SEE(zmq_timers_cancel(timers, 2));
    SEE(zmq_timers_cancel(timers, 2));
    SEE(zmq_timers_reset(timers, 1));
    SEE(zmq_timers_reset(timers, 9));
    SEE(zmq_timers_set_interval(timers, 9, 1));
    SEE(zmq_timers_timeout(timers) > HOUR / 2);
    SEE(zmq_timers_destroy(&timers));
    SEE(timers == NULL);
}

SCENARIO(counters_and_stopwatches) {
    void *counter = zmq_atomic_counter_new(), *stopwatch = zmq_stopwatch_start();
    SEE(zmq_atomic_counter_inc(counter));
    zmq_atomic_counter_set(counter, 2);
    SEE(zmq_atomic_counter_dec(counter));
    SEE(zmq_atomic_counter_dec(counter));
    SEE(zmq_atomic_counter_value(counter));
    zmq_atomic_counter_destroy(&counter);
    SEE(counter == NULL);
    zmq_sleep(1);
    SEE(zmq_stopwatch_intermediate(stopwatch) >= 999000);
    SEE(zmq_stopwatch_stop(stopwatch) < 90000000);
}

SCENARIO(about) {
    static const char *const capabilities[] = {"ipc", "curve", "draft", "vmci", "nonsense", "zestmq"};
    static const int codes[] = {0, EAGAIN, ENOTSOCK, EHOSTUNREACH, EFSM, ENOCOMPATPROTO, ETERM, EMTHREAD, 99999};
    int major, minor, patch;
    zmq_version(&major, &minor, &patch);
    note("version", text("%d.%d.%d", major, minor, patch));
    for (size_t i = 0; i < COUNT(capabilities); i++) note(capabilities[i], outcome(zmq_has(capabilities[i])));
    for (size_t i = 0; i < COUNT(codes); i++) note(text("error %d", codes[i]), zmq_strerror(codes[i]));
    SEE((errno = EBUSY, zmq_errno()));
}

/* Which of these a libzmq has depends on how it was built; one that it lacks must be refused. */
SCENARIO(capabilities_tell_the_truth) {
    static const char *const transports[] = {"pgm", "tipc", "norm", "WS"};
    for (size_t i = 0; i < COUNT(transports); i++) {
        const char *endpoint = text("%s://nowhere", i == 3 ? "ws" : transports[i]);
        bool refused = zmq_disconnect(open_socket(ZMQ_PUB), endpoint) == -1 && errno == EPROTONOSUPPORT;
        note(transports[i], outcome(zmq_has(transports[i]) != refused));
    }
    bool refused = zmq_setsockopt(open_socket(ZMQ_PUB), ZMQ_GSSAPI_SERVER, &(int){1}, sizeof(int)) == -1;
    note("gssapi", outcome(zmq_has("gssapi") != refused));
}
