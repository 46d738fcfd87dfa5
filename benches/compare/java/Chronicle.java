import java.nio.file.Path;
import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.bytes.BytesStore;
import net.openhft.chronicle.core.io.BackgroundResourceReleaser;
import net.openhft.chronicle.queue.ChronicleQueue;
import net.openhft.chronicle.queue.ExcerptAppender;

/** Chronicle Queue, given raw bytes. It keeps no checksum, tag or key, and never syncs. */
public final class Chronicle implements Peer {
    private final ChronicleQueue queue;
    private final ExcerptAppender appender;

    /** One mapped block holds a whole round. */
    private Chronicle(Path root) {
        queue = ChronicleQueue.singleBuilder(root).blockSize(1L << 30).build();
        appender = queue.createAppender();
        appender.singleThreadedCheckDisabled(true);
    }

    public static void main(String[] args) {
        Peer.serve(args[0], Chronicle::new);
    }

    @Override
    public void append(int count, byte[] body) {
        var bytes = BytesStore.nativeStoreFrom(body);
        for (int number = 0; number < count; number++) {
            appender.writeBytes(bytes);
        }
        bytes.releaseLast();
    }

    @Override
    public void check(int count, byte[] body) {
        var expected = Bytes.wrapForRead(body);
        var found = Bytes.allocateElasticOnHeap(body.length);
        int read = 0;
        try (var tailer = queue.createTailer()) {
            for (; tailer.readBytes(found.clear()); read++) {
                Peer.require(found.contentEquals(expected), "the body that was written");
            }
        }
        Peer.require(read == count, count + " messages in the queue");
    }

    @Override
    public void stop() {
        appender.close();
        queue.close();
        BackgroundResourceReleaser.releasePendingResources();
    }
}
