import java.io.RandomAccessFile;
import java.util.Scanner;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * The real Redisson as a second client: Actor (single | cluster) URL. It prints "ready", and then
 * answers each line on stdin, which is VERB MODE NAME [ARGUMENT...]:
 *
 * <pre>
 * lock [LEASE_MS]     "held", once it has the lock
 * try                 "held" or "busy"
 * unlock              "released", or "lost" if it did not hold it
 * count FILE TIMES    "done", after raising the number in FILE under the lock
 * </pre>
 */
public class Actor {
  public static void main(String[] arguments) throws Exception {
    Config config = new Config();
    if (arguments[0].equals("cluster")) {
      config.useClusterServers().addNodeAddress(arguments[1]);
    } else {
      config.useSingleServer().setAddress(arguments[1]);
    }
    RedissonClient client = Redisson.create(config);
    System.out.println("ready");
    for (Scanner input = new Scanner(System.in); input.hasNextLine(); ) {
      String[] words = input.nextLine().split(" ");
      System.out.println(run(words, lockOf(client, words[1], words[2])));
    }
    System.exit(0);
  }

  static RLock lockOf(RedissonClient client, String mode, String name) {
    return switch (mode) {
      case "read" -> client.getReadWriteLock(name).readLock();
      case "write" -> client.getReadWriteLock(name).writeLock();
      default -> client.getLock(name);
    };
  }

  static String run(String[] words, RLock lock) throws Exception {
    switch (words[0]) {
      case "lock":
        lock.lock(words.length > 3 ? Long.parseLong(words[3]) : -1, TimeUnit.MILLISECONDS);
        return "held";
      case "try":
        return lock.tryLock() ? "held" : "busy";
      case "unlock":
        try {
          lock.unlock();
          return "released";
        } catch (IllegalMonitorStateException notHeld) {
          return "lost";
        }
      default:
        for (int left = Integer.parseInt(words[4]); left > 0; --left) {
          lock.lock();
          try (RandomAccessFile file = new RandomAccessFile(words[3], "rw")) {
            int number = Integer.parseInt(file.readLine());
            file.seek(0);
            file.writeBytes(Integer.toString(number + 1));
          }
          lock.unlock();
        }
        return "done";
    }
  }
}
