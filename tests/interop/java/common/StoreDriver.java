import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageAccessor;
import org.apache.rocketmq.common.message.MessageDecoder;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageExtBatch;
import org.apache.rocketmq.store.DefaultMessageStore;
import org.apache.rocketmq.store.GetMessageResult;
import org.apache.rocketmq.store.PutMessageResult;
import org.apache.rocketmq.store.QueryMessageResult;
import org.apache.rocketmq.store.config.MessageStoreConfig;

/**
 * Runs Apache RocketMQ's own store: {@code StoreDriver DIR [SETTING=VALUE]...}, with the names of broker.conf.
 *
 * <p>Prints a line once the store has started, then answers each line of JSON on standard input with a line of
 * JSON. At the end of input it stops the store cleanly.
 */
public final class StoreDriver {
    private final DefaultMessageStore store;

    private StoreDriver(DefaultMessageStore store) {
        this.store = store;
    }

    public static void main(String[] args) {
        // The store's threads would keep the process alive.
        try {
            run(Path.of(args[0]), List.of(args).subList(1, args.length));
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void run(Path root, List<String> settings) throws Exception {
        Network.requireLoopbackOnly();
        var replies = new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8);
        // RocketMQ's logging may print, and must not mix with the replies.
        System.setOut(System.err);

        DefaultMessageStore store = Release.newStore(config(root, settings));
        if (!store.load()) {
            throw new IOException("the store did not load");
        }
        store.start();
        var driver = new StoreDriver(store);
        driver.awaitDispatch();
        replies.println("{}");

        var requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            replies.println(driver.answer(JsonParser.parseString(line).getAsJsonObject()));
        }
        store.shutdown();
    }

    private static MessageStoreConfig config(Path root, List<String> settings) throws NoSuchFieldException {
        var config = new MessageStoreConfig();
        config.setStorePathRootDir(root.toString());
        config.setStorePathCommitLog(root.resolve("commitlog").toString());
        config.setHaListenPort(0);
        config.setCleanFileForciblyEnable(false);

        var values = new Properties();
        for (String setting : settings) {
            String[] nameAndValue = setting.split("=", 2);
            // RocketMQ ignores a name that it does not know; this throws.
            MessageStoreConfig.class.getDeclaredField(nameAndValue[0]);
            values.setProperty(nameAndValue[0], nameAndValue[1]);
        }
        MixAll.properties2Object(values, config);
        return config;
    }

    private JsonElement answer(JsonObject request) throws Exception {
        String operation = request.get("operation").getAsString();
        return switch (operation) {
            case "put" -> put(request.getAsJsonObject("message"));
            case "put_batch" -> putBatch(request.getAsJsonArray("messages"));
            case "queues" -> queues();
            case "get" -> get(request);
            case "query" -> query(request);
            default -> throw new IllegalArgumentException("unknown operation " + operation);
        };
    }

    private JsonObject put(JsonObject json) throws IOException, InterruptedException {
        var message = Release.newMessage();
        MessageJson.fill(message, json);
        message.setPropertiesString(MessageDecoder.messageProperties2String(message.getProperties()));
        message.setBodyCRC(UtilAll.crc32(message.getBody()));
        return receipt(store.putMessage(message));
    }

    /** Topic, queue, hosts and born time are the first message's, as a batch has only one of each. */
    private JsonObject putBatch(JsonArray members) throws IOException, InterruptedException {
        var messages = new ArrayList<Message>();
        for (JsonElement member : members) {
            var message = new MessageExt();
            MessageJson.fill(message, member.getAsJsonObject());
            messages.add(message);
        }
        var batch = new MessageExtBatch();
        MessageJson.fill(batch, members.get(0).getAsJsonObject());
        for (String name : List.copyOf(batch.getProperties().keySet())) {
            MessageAccessor.clearProperty(batch, name);
        }
        batch.setBody(MessageDecoder.encodeMessages(messages));
        return receipt(store.putMessages(batch));
    }

    private JsonObject receipt(PutMessageResult result) throws InterruptedException {
        awaitDispatch();
        var json = new JsonObject();
        json.addProperty("status", result.getPutMessageStatus().name());
        return json;
    }

    private JsonArray queues() throws Exception {
        var queues = new JsonArray();
        for (var topic : store.getConsumeQueueTable().entrySet()) {
            for (int id : topic.getValue().keySet()) {
                var queue = new JsonObject();
                queue.addProperty("topic", topic.getKey());
                queue.addProperty("queue", id);
                queue.addProperty("min_offset", store.getMinOffsetInQueue(topic.getKey(), id));
                queue.addProperty("max_offset", store.getMaxOffsetInQueue(topic.getKey(), id));
                queues.add(queue);
            }
        }
        return queues;
    }

    private JsonObject get(JsonObject request) {
        GetMessageResult result = store.getMessage(
                "interop",
                request.get("topic").getAsString(),
                request.get("queue").getAsInt(),
                request.get("offset").getAsLong(),
                request.get("max").getAsInt(),
                null);
        var json = new JsonObject();
        json.addProperty("status", result.getStatus().name());
        json.addProperty("next_offset", result.getNextBeginOffset());
        json.add("messages", describe(result.getMessageBufferList()));
        result.release();
        return json;
    }

    /** What the index finds, hash collisions included: RocketMQ leaves comparing the key to its client. */
    private JsonArray query(JsonObject request) {
        QueryMessageResult result = store.queryMessage(
                request.get("topic").getAsString(),
                request.get("key").getAsString(),
                store.getMessageStoreConfig().getMaxMsgsNumBatch(),
                0,
                Long.MAX_VALUE);
        JsonArray messages = describe(result.getMessageBufferList());
        result.release();
        return messages;
    }

    private static JsonArray describe(List<ByteBuffer> records) {
        var messages = new JsonArray();
        for (ByteBuffer record : records) {
            messages.add(MessageJson.describe(MessageDecoder.decode(record)));
        }
        return messages;
    }

    /** Queues and index are built in the background. */
    private void awaitDispatch() throws InterruptedException {
        while (store.dispatchBehindBytes() > 0) {
            Thread.sleep(1);
        }
    }
}
