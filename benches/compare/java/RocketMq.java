import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExtBrokerInner;
import org.apache.rocketmq.store.DefaultMessageStore;
import org.apache.rocketmq.store.config.FlushDiskType;
import org.apache.rocketmq.store.config.MessageStoreConfig;

/** Apache RocketMQ's own store, with no broker around it. */
public final class RocketMq implements Peer {
    private static final String TOPIC = "orders";
    private static final String TAG = "paid";

    private final DefaultMessageStore store;

    /** The transient pool stays off: with it, a put does not survive the death of the process. */
    private RocketMq(Path root) throws Exception {
        var config = new MessageStoreConfig();
        config.setStorePathRootDir(root.toString());
        config.setStorePathCommitLog(root.resolve("commitlog").toString());
        config.setHaListenPort(0);
        config.setCleanFileForciblyEnable(false);
        config.setFlushDiskType(FlushDiskType.ASYNC_FLUSH);
        config.setUseReentrantLockWhenPutMessage(false);
        config.setEnableCompaction(false);
        config.setTimerWheelEnable(false);
        store = Release.newStore(config);
        Peer.require(store.load(), "the store to load");
        store.start();
    }

    public static void main(String[] args) {
        Peer.serve(args[0], RocketMq::new);
    }

    /** One message object serves for all, and its key is counted up in place. The store makes the body's CRC. */
    @Override
    public void append(int count, byte[] body) throws InterruptedException {
        var host = new InetSocketAddress(InetAddress.getLoopbackAddress(), 10911);
        var message = Release.newMessage();
        message.setTopic(TOPIC);
        message.setBody(body);
        message.setTagsCode(MessageExtBrokerInner.tagsString2tagsCode(TAG));
        message.setBornTimestamp(System.currentTimeMillis());
        message.setBornHost(host);
        message.setStoreHost(host);
        message.setTags(TAG);
        char[] properties = ("TAGS\u0001" + TAG + "\u0002KEYS\u0001" + key(0) + "\u0002").toCharArray();
        for (int number = 0; number < count; number++) {
            message.setPropertiesString(new String(properties));
            Peer.require(store.asyncPutMessage(message).join().isOk(), "each put to succeed");
            for (int digit = properties.length - 2; ++properties[digit] > '9'; digit--) {
                properties[digit] = '0';
            }
        }
        // The queue and the index are built in the background.
        while (store.dispatchBehindBytes() > 0) {
            Thread.sleep(1);
        }
    }

    @Override
    public void check(int count, byte[] body) throws Exception {
        Peer.require(store.getMaxOffsetInQueue(TOPIC, 0) == count, count + " messages in the queue");
        for (long offset = 0; offset < count; ) {
            var got = store.getMessage("compare", TOPIC, 0, offset, 32, null);
            Peer.require(got.getMessageCount() > 0, "a message at each offset");
            for (ByteBuffer record : got.getMessageBufferList()) {
                Peer.require(Arrays.equals(MessageDecoder.decode(record).getBody(), body), "the body that was put");
            }
            offset = got.getNextBeginOffset();
            got.release();
        }
        for (int number = count - 1; number >= 0; number -= 997) {
            String key = key(number);
            var found = store.queryMessage(TOPIC, key, 32, 0, Long.MAX_VALUE);
            var keys = found.getMessageBufferList().stream().map(record -> MessageDecoder.decode(record).getKeys());
            Peer.require(keys.filter(key::equals).count() == 1, "one message with the key " + key);
            found.release();
        }
    }

    @Override
    public void stop() {
        store.shutdown();
        store.destroy();
    }

    private static String key(int number) {
        return String.format("order-%08d", number);
    }
}
