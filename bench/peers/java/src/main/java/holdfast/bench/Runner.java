package holdfast.bench;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** The Java peers' side of the line protocol in bench/README.md. */
public final class Runner {
  private static volatile boolean over;

  private Runner() {}

  public static void main(String[] words) {
    try {
      var arguments = new HashMap<String, String>();
      for (String word : List.of(words).subList(1, words.length)) {
        String[] pair = word.split("=", 2);
        arguments.put(pair[0], pair[1]);
      }
      serve(words[0], new Driver.Setting(arguments));
      System.exit(0);
    } catch (InvocationTargetException error) {
      fail(error.getCause());
    } catch (Exception error) {
      fail(error);
    }
  }

  private static void fail(Throwable error) {
    System.out.println("error " + error.toString().replace('\n', ' '));
    Runtime.getRuntime().halt(1);
  }

  private static void serve(String name, Driver.Setting setting) throws Exception {
    var type = Class.forName("holdfast.bench." + name).asSubclass(Driver.class);
    Driver driver = type.getDeclaredConstructor(Driver.Setting.class).newInstance(setting);
    var operations = new ArrayList<Driver.Operation>();
    for (int i = 0; i < setting.number("threads"); i++) operations.add(driver.operation(i));

    System.out.println("ready");
    var input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      runRound(operations, setting.number("timed_every"), Double.parseDouble(line));
    }
  }

  private static void runRound(List<Driver.Operation> operations, int timedEvery, double seconds)
      throws InterruptedException {
    over = false;
    var go = new CountDownLatch(1);
    var workers = operations.stream().map(each -> new Worker(each, timedEvery, go)).toList();
    workers.forEach(Thread::start);
    long start = System.nanoTime();
    go.countDown();
    Thread.sleep((long) (seconds * 1000));
    over = true;
    for (Worker worker : workers) worker.join();

    var line = new StringBuilder("done seconds " + (System.nanoTime() - start) / 1e9);
    line.append(" gave_up " + workers.stream().mapToLong(worker -> worker.gaveUp).sum());
    for (Worker worker : workers) line.append(" thread " + worker.done);
    for (int bucket = 0; bucket < Worker.BUCKETS; bucket++) {
      long count = 0;
      for (Worker worker : workers) count += worker.latencies[bucket];
      if (count > 0) line.append(" bucket " + bucket + " " + count);
    }
    System.out.println(line);
  }

  private static final class Worker extends Thread {
    static final int BUCKETS = 2048;
    final long[] latencies = new long[BUCKETS];
    long done;
    long gaveUp;
    private final Driver.Operation operation;
    private final int timedEvery;
    private final CountDownLatch go;

    Worker(Driver.Operation operation, int timedEvery, CountDownLatch go) {
      this.operation = operation;
      this.timedEvery = timedEvery;
      this.go = go;
    }

    @Override
    public void run() {
      try {
        go.await();
        do {
          runOnce();
        } while (!over);
      } catch (Throwable error) {
        fail(error);
      }
    }

    private void runOnce() throws Exception {
      var lap = new Driver.Lap();
      lap.timed = (done + gaveUp) % timedEvery == 0;
      if (lap.timed) lap.restart();
      operation.run(lap);
      lap.stop();
      if (lap.timed) {
        int shift = Math.max(58 - Long.numberOfLeadingZeros(lap.latency), 0);
        latencies[shift * 32 + (int) (lap.latency >> shift)]++;
      }
      if (lap.gaveUp) {
        gaveUp++;
      } else {
        done++;
      }
    }
  }
}
