import java.io.IOException;
import java.net.NetworkInterface;

final class Network {
    private Network() {}

    /** The replication port of RocketMQ's store listens on every interface, without authentication. */
    static void requireLoopbackOnly() throws IOException {
        for (NetworkInterface device : NetworkInterface.networkInterfaces().toList()) {
            if (device.isUp() && !device.isLoopback()) {
                throw new IOException(device.getName() + " is up: start this through its `run` script");
            }
        }
    }
}
