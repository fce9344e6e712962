import org.zeromq.ZMQ;

/** Passes one message on, from a socket to another or back. Arguments: TYPE ENDPOINT [TYPE ENDPOINT]. */
public class Peer {
    static ZMQ.Socket open(ZMQ.Context context, String type, String endpoint) throws Exception {
        ZMQ.Socket socket = context.socket(ZMQ.class.getField(type).getInt(null));
        socket.setIdentity("java".getBytes());
        if (type.equals("SUB")) socket.subscribe("topic".getBytes());
        if (endpoint.startsWith("@")) socket.bind(endpoint.substring(1));
        else socket.connect(endpoint);
        if (type.equals("XPUB")) socket.recv();
        return socket;
    }

    public static void main(String[] args) throws Exception {
        ZMQ.Context context = ZMQ.context(1);
        ZMQ.Socket from = open(context, args[0], args[1]);
        ZMQ.Socket to = args.length > 2 ? open(context, args[2], args[3]) : from;
        java.util.ArrayDeque<byte[]> frames = new java.util.ArrayDeque<>();
        do frames.add(from.recv());
        while (from.hasReceiveMore());
        while (!frames.isEmpty()) to.send(frames.remove(), frames.isEmpty() ? 0 : ZMQ.SNDMORE);
        System.in.read();
        System.exit(0);
    }
}
