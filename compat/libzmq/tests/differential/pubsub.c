/* Subscriptions, and the options of publishers. */
#include "harness.h"

static void *subscriber(void *publisher, const char *topic) {
    void *sub = open_socket(ZMQ_SUB);
    set_text(sub, ZMQ_SUBSCRIBE, topic);
    link_inproc(publisher, sub);
    return sub;
}

/* Everything that an inproc peer has already sent. */
static const char *waiting(void *socket) {
    const char *all = "";
    while (events(socket) & ZMQ_POLLIN) all = text("%s[%s]", all, take(socket));
    return all;
}

SCENARIO(topics_match_a_prefix_of_the_first_frame) {
    void *pub = open_socket(ZMQ_PUB), *some = subscriber(pub, "ab"), *all = subscriber(pub, "");
    put(pub, "a|b"), put(pub, "ab"), put(pub, "abc|d"), put(pub, "x|ab"), put(pub, "");
    SHOW(waiting(some));
    SHOW(waiting(all));
}

SCENARIO(subscriptions_on_the_wire) {
    for (int minor = 0; minor < 2; minor++) {
        void *sub = open_socket(ZMQ_SUB);
        int fd = wire_peer(sub, minor, "PUB");
        set_text(sub, ZMQ_SUBSCRIBE, "a"), set_text(sub, ZMQ_SUBSCRIBE, "a");
        set_text(sub, ZMQ_UNSUBSCRIBE, "unknown"), set_text(sub, ZMQ_UNSUBSCRIBE, "a");
        set_text(sub, ZMQ_SUBSCRIBE, "between"), set_text(sub, ZMQ_UNSUBSCRIBE, "a");
        for (int i = 0; i < 4; i++) note(text("to 3.%d", minor), wire_take_frame(fd));
    }
}

SCENARIO(xsub_on_the_wire) {
    void *xsub = open_socket(ZMQ_XSUB);
    put(xsub, "%01early");
    int fd = wire_peer(xsub, 1, "PUB");
    note("replayed", wire_take_frame(fd));
    put(xsub, "%01late"), put(xsub, "%00late"), put(xsub, "other|data");
    note("subscribe", wire_take_frame(fd));
    note("cancel", wire_take_frame(fd));
    SHOW(wire_take_frame(fd));
    SHOW(wire_take_frame(fd));
}

SCENARIO(publishers_take_both_forms) {
    for (int minor = 0; minor < 2; minor++) {
        void *xpub = open_socket(ZMQ_XPUB);
        int fd = wire_peer(xpub, minor, "SUB");
        wire_put_frame(fd, 0, "%01a"), wire_put_frame(fd, 4, "%09SUBSCRIBEb");
        wire_put_frame(fd, 4, "%06CANCELa"), wire_put_frame(fd, 0, "%00b");
        for (int i = 0; i < 4; i++) note(text("from 3.%d", minor), take(xpub));
    }
}

SCENARIO(one_cancel_undoes_two_subscribes) {
    void *xpub = open_socket(ZMQ_XPUB);
    int fd = wire_peer(xpub, 1, "SUB");
    wire_put(fd, "%00%02%01a%00%02%01a%00%02%00a%00%02%01z%00%02%00q");
    for (int i = 0; i < 4; i++) SHOW(take(xpub));
    put(xpub, "a"), put(xpub, "z");
    SHOW(wire_take_frame(fd));
}

SCENARIO(each_topic_is_replayed_once) {
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    void *sub = open_socket(ZMQ_SUB);
    set(sub, ZMQ_RECONNECT_IVL, 10);
    set_text(sub, ZMQ_SUBSCRIBE, "a"), set_text(sub, ZMQ_SUBSCRIBE, "a");
    zmq_connect(sub, endpoint);
    for (int connection = 0; connection < 2; connection++) {
        int fd = wire_accept(listener);
        wire_handshake(fd, 1, "PUB");
        events(sub);
        SHOW(wire_take_frame(fd));
        SEE(wire_silent(fd));
        close(fd);
    }
}

SCENARIO(sub_filters_again_but_xsub_does_not) {
    void *sub = open_socket(ZMQ_SUB), *xsub = open_socket(ZMQ_XSUB);
    set_text(sub, ZMQ_SUBSCRIBE, "a"), put(xsub, "%01a");
    wire_put(wire_peer(sub, 1, "PUB"), "%01%01b%00%01a%00%02aa");
    wire_put(wire_peer(xsub, 1, "PUB"), "%01%01b%00%01a%00%02aa");
    SHOW(take(sub));
    SHOW(take(xsub));
}

SCENARIO(unsubscribing_hides_what_is_already_queued) {
    void *pub = open_socket(ZMQ_PUB), *sub = subscriber(pub, "a");
    put(pub, "a");
    set_text(sub, ZMQ_UNSUBSCRIBE, "a");
    SHOW(waiting(sub));
}

SCENARIO(subscriptions_beyond_the_hwm) {
    void *xpub = open_socket(ZMQ_XPUB), *sub = open_socket(ZMQ_SUB);
    set(sub, ZMQ_SNDHWM, 5), set(xpub, ZMQ_RCVHWM, 5);
    for (int i = 0; i < 15; i++) set_text(sub, ZMQ_SUBSCRIBE, text("%d.", i));
    link_inproc(xpub, sub);
    note("arrived, of 15", outcome(drain(xpub)));
}

SCENARIO(xpub_reports) {
    static const int modes[] = {ZMQ_IMMEDIATE, ZMQ_XPUB_VERBOSE, ZMQ_XPUB_VERBOSER};
    for (size_t mode = 0; mode < COUNT(modes); mode++) {
        void *xpub = open_socket(ZMQ_XPUB);
        set(xpub, modes[mode], 1);
        void *first = subscriber(xpub, "a"), *second = subscriber(xpub, "a");
        note(text("option %d, two subscribe", modes[mode]), waiting(xpub));
        set_text(first, ZMQ_UNSUBSCRIBE, "a");
        note(text("option %d, one cancels", modes[mode]), waiting(xpub));
        close_socket(second);
        note(text("option %d, the last leaves", modes[mode]), take(xpub));
    }
}

SCENARIO(xpub_passes_other_messages_upstream) {
    void *xpub = open_socket(ZMQ_XPUB), *xsub = open_socket(ZMQ_XSUB), *other = open_socket(ZMQ_XPUB);
    link_inproc(xpub, xsub), link_inproc(other, xsub);
    put(xsub, "hello|world"), put(xsub, "");
    SHOW(waiting(xpub));
    SHOW(waiting(other));
    put(xsub, "data|%01a");
    SHOW(waiting(xpub));
    put(xpub, "a");
    note("a later frame subscribed", *waiting(xsub) ? "yes" : "no");
}

SCENARIO(xpub_manual) {
    void *xpub = open_socket(ZMQ_XPUB), *first = open_socket(ZMQ_XSUB), *second = open_socket(ZMQ_XSUB);
    set(xpub, ZMQ_XPUB_MANUAL, 1);
    link_inproc(xpub, first), link_inproc(xpub, second);
    put(first, "%01a"), events(xpub), put(second, "%01a");
    SHOW(take(xpub));
    set_text(xpub, ZMQ_SUBSCRIBE, "b");
    SHOW(take(xpub));
    set_text(xpub, ZMQ_SUBSCRIBE, "c"), set_text(xpub, ZMQ_SUBSCRIBE, "d"), set_text(xpub, ZMQ_UNSUBSCRIBE, "d");
    put(xpub, "a"), put(xpub, "b"), put(xpub, "c"), put(xpub, "d");
    SHOW(waiting(first));
    SHOW(waiting(second));
    close_socket(first);
    note("on leaving", take(xpub));
}

SCENARIO(xpub_manual_last_value) {
    void *xpub = open_socket(ZMQ_XPUB), *subs[2];
    set(xpub, ZMQ_XPUB_MANUAL_LAST_VALUE, 1);
    for (int i = 0; i < 2; i++) {
        subs[i] = subscriber(xpub, "a");
        take(xpub), set_text(xpub, ZMQ_SUBSCRIBE, "a"), put(xpub, text("a for %d", i));
    }
    put(xpub, "a for all");
    for (int i = 0; i < 2; i++) SHOW(waiting(subs[i]));
}

SCENARIO(topics_are_counted) {
    void *xpub = open_socket(ZMQ_XPUB), *sub = subscriber(xpub, "a");
    set_text(sub, ZMQ_SUBSCRIBE, "a"), set_text(sub, ZMQ_SUBSCRIBE, "b"), events(xpub);
    note("by the publisher", outcome(get(xpub, ZMQ_TOPICS_COUNT)));
    note("by the subscriber", outcome(get(sub, ZMQ_TOPICS_COUNT)));
}

SCENARIO(a_topic_of_255_bytes_to_an_older_peer) {
    void *sub = open_socket(ZMQ_SUB);
    int fd = wire_peer(sub, 0, "PUB");
    set_text(sub, ZMQ_SUBSCRIBE, text("%0255d", 0));
    note("header", wire_take(fd, 10));
}

SCENARIO(a_full_subscriber_loses_messages_alone) {
    void *pub = open_socket(ZMQ_PUB), *slow = open_socket(ZMQ_SUB);
    set(pub, ZMQ_SNDHWM, 2), set(slow, ZMQ_RCVHWM, 1), set_text(slow, ZMQ_SUBSCRIBE, "");
    link_inproc(pub, slow);
    void *roomy = subscriber(pub, "");
    for (int i = 0; i < 5; i++) SEE(try_put(pub, text("%d|x", i)));
    SHOW(waiting(slow));
    put(pub, "after");
    SHOW(waiting(slow));
    SHOW(waiting(roomy));
}

SCENARIO(nodrop_blocks_on_matching_peers_only) {
    for (int type = ZMQ_PUB; type <= ZMQ_XPUB; type += ZMQ_XPUB - ZMQ_PUB) {
        void *pub = open_socket(type), *slow = open_socket(ZMQ_SUB);
        set(pub, ZMQ_XPUB_NODROP, 1), set(pub, ZMQ_SNDHWM, 2), set(slow, ZMQ_RCVHWM, 2);
        set_text(slow, ZMQ_SUBSCRIBE, "a"), link_inproc(pub, slow);
        void *roomy = subscriber(pub, "");
        SEE(fill(pub, "a|x"));
        SEE(zmq_send(pub, "a", 1, ZMQ_SNDMORE | ZMQ_DONTWAIT));
        SEE(events(pub) & ZMQ_POLLOUT);
        SHOW(waiting(roomy));
        void *other = open_socket(type);
        set(other, ZMQ_XPUB_NODROP, 1), set(other, ZMQ_SNDHWM, 2), link_inproc(other, slow);
        for (int i = 0; i < 4; i++) put(other, "a");
        SEE(try_put(other, "b"));
    }
}

SCENARIO(welcome_message) {
    void *xpub = open_socket(ZMQ_XPUB);
    set_text(xpub, ZMQ_XPUB_WELCOME_MSG, "welcome");
    SHOW(waiting(subscriber(xpub, "w")));
    SHOW(waiting(subscriber(xpub, "other")));
    SHOW(wire_take_frame(wire_peer(xpub, 1, "SUB")));
    set_text(xpub, ZMQ_XPUB_WELCOME_MSG, "");
    SHOW(waiting(subscriber(xpub, "")));
}

SCENARIO(inverted_matching) {
    void *pub = open_socket(ZMQ_PUB), *both = subscriber(pub, "a"), *plain = subscriber(pub, "a");
    set(pub, ZMQ_INVERT_MATCHING, 1), set(both, ZMQ_INVERT_MATCHING, 1);
    put(pub, "a"), put(pub, "b");
    SHOW(waiting(both));
    SHOW(waiting(plain));
}

SCENARIO(a_connecting_publisher_queues_for_old_subscriptions) {
    const char *endpoint;
    int listener = wire_listen(&endpoint);
    void *xpub = open_socket(ZMQ_XPUB), *monitor = watch(xpub, ZMQ_EVENT_DISCONNECTED);
    zmq_connect(xpub, endpoint);
    int fd = wire_accept(listener);
    wire_handshake(fd, 1, "SUB"), wire_put_frame(fd, 0, "%01a");
    take(xpub), close(fd), await_event(monitor, ZMQ_EVENT_DISCONNECTED);
    put(xpub, "a while away");
    wire_handshake(fd = wire_accept(listener), 1, "SUB");
    wire_put_frame(fd, 0, "%01b");
    SHOW(take(xpub));
    put(xpub, "b");
    SHOW(wire_take_frame(fd));
}
