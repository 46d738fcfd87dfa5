import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.file.Path;
import java.util.HexFormat;

/** A store that lives for one round, in a JVM that stays warm for all of them. */
interface Peer {
    /** The timed part. When it returns, every message can be found. */
    void append(int count, byte[] body) throws Exception;

    /** Throws unless the store holds exactly those messages. */
    void check(int count, byte[] body) throws Exception;

    /** Stops its threads, and lets go of its files. */
    void stop() throws Exception;

    interface Opener {
        Peer open(Path directory) throws Exception;
    }

    /**
     * Prints the name. Then, for each round, it reads a directory and answers "open", and reads a count and a body in
     * hex and answers with nanoseconds. It exits at the end of input.
     */
    static void serve(String name, Opener opener) {
        var replies = new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8);
        // A peer's logging may print, and must not mix with the replies.
        System.setOut(System.err);
        try (var requests = new BufferedReader(new InputStreamReader(System.in, UTF_8))) {
            Network.requireLoopbackOnly();
            replies.println(name);
            for (String directory = requests.readLine(); directory != null; directory = requests.readLine()) {
                Peer peer = opener.open(Path.of(directory));
                replies.println("open");
                String[] work = requests.readLine().split(" ");
                replies.println(round(peer, Integer.parseInt(work[0]), HexFormat.of().parseHex(work[1])));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        // A peer's threads could keep the process alive.
        System.exit(0);
    }

    private static long round(Peer peer, int count, byte[] body) throws Exception {
        long started = System.nanoTime();
        peer.append(count, body);
        long took = System.nanoTime() - started;
        peer.check(count, body);
        peer.stop();
        // Now, rather than in either side's next round.
        System.gc();
        return took;
    }

    static void require(boolean holds, String what) {
        if (!holds) {
            throw new IllegalStateException("expected " + what);
        }
    }
}
