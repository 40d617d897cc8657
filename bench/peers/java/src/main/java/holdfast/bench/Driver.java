package holdfast.bench;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.util.Map;
import java.util.Objects;

/**
 * The code that is measured; it mirrors bench/harness/driver.hpp. A driver is a class of this
 * package whose constructor takes a Setting, and runs once in each process.
 */
interface Driver {
  /** Called once for each thread (from 0), before the first round. */
  Operation operation(int thread) throws Exception;

  /** It throws if its result is wrong, which fails the workload. */
  interface Operation {
    void run(Lap lap) throws Exception;
  }

  /** Keeps the processor busy, as work does. */
  static void spin(long nanoseconds) {
    long start = System.nanoTime();
    while (System.nanoTime() - start < nanoseconds) {}
  }

  /** The workload's arguments, and the counters that all processes share. */
  final class Setting {
    private static final VarHandle LONGS =
        MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());
    private final Map<String, String> arguments;
    private final ByteBuffer counters;

    Setting(Map<String, String> arguments) throws IOException {
      this.arguments = arguments;
      try (var file = new RandomAccessFile(text("counters"), "rw")) {
        counters = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, file.length());
      }
    }

    String text(String name) {
      return Objects.requireNonNull(arguments.get(name), () -> "the workload gives no " + name);
    }

    int number(String name) {
      return Integer.parseInt(text(name));
    }

    /** Adds to a shared counter, and gives its new value. */
    long add(int counter, long change) {
      return (long) LONGS.getAndAdd(counters, 8 * counter, change) + change;
    }
  }

  /** One operation. Its latency is its whole length, unless it says otherwise. */
  final class Lap {
    long start;
    long latency;
    boolean timed;
    boolean gaveUp;

    /** Ends the latency here, such as once the lock is held. */
    void stop() {
      if (timed && latency == 0) latency = System.nanoTime() - start;
    }

    /** Starts the latency anew, after a preparation. */
    void restart() {
      start = System.nanoTime();
    }

    /** Leaves this operation out of the latencies. */
    void skip() {
      timed = false;
    }

    /** Counts it under gave_up, and not in the rate. */
    void giveUp() {
      gaveUp = true;
    }
  }
}
