// Publishes through a steerable proxy, written as users of cppzmq write.
#include <cassert>
#include <string>
#include <thread>
#include <vector>
#include <zmq_addon.hpp>

using zmq::socket_type;

int main() {
    assert(zmq_has("zestmq"));
    zmq::context_t context(2);
    zmq::socket_t inlet(context, socket_type::xsub), outlet(context, socket_type::xpub);
    zmq::socket_t steered(context, socket_type::pair), steering(context, socket_type::pair);
    zmq::socket_t publisher(context, socket_type::xpub), subscriber(context, socket_type::sub);
    inlet.bind("inproc://inlet");
    outlet.bind("tcp://127.0.0.1:*");
    steered.bind("inproc://steering");
    steering.connect("inproc://steering");
    publisher.connect("inproc://inlet");
    subscriber.connect(outlet.get(zmq::sockopt::last_endpoint));
    subscriber.set(zmq::sockopt::subscribe, "orders.");
    std::thread proxy([&] { zmq::proxy_steerable(inlet, outlet, zmq::socket_ref(), steered); });

    zmq::message_t subscription;
    assert(publisher.recv(subscription) && subscription.to_string() == "\1orders.");
    for (int number = 0; number < 100; number++)
        for (std::string topic : {"other", "orders.eu"}) {
            zmq::multipart_t message(topic);
            message.addstr(std::string(100 * number, 'x'));
            assert(message.send(publisher));
        }
    for (size_t number = 0; number < 100; number++) {
        std::vector<zmq::message_t> frames;
        assert(zmq::recv_multipart(subscriber, std::back_inserter(frames)) == 2);
        assert(frames[0].to_string() == "orders.eu" && frames[1].size() == 100 * number);
    }

    steering.send(zmq::str_buffer("TERMINATE"));
    proxy.join();
    context.shutdown();
    try {
        (void)subscriber.recv(subscription);
    } catch (const zmq::error_t &error) {
        return error.num() != ETERM;
    }
    return 1;
}
