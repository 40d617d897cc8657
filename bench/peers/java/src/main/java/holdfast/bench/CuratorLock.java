package holdfast.bench;

import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.ExponentialBackoffRetry;

/** Curator's InterProcessMutex, on one client in each process. */
final class CuratorLock implements Driver {
  private final CuratorFramework client;
  private final Setting setting;

  CuratorLock(Setting setting) throws InterruptedException {
    this.setting = setting;
    var retries = new ExponentialBackoffRetry(10, 5);
    client = CuratorFrameworkFactory.newClient(setting.text("hosts"), retries);
    client.start();
    client.blockUntilConnected();
  }

  @Override
  public Operation operation(int thread) {
    boolean fresh = setting.text("keys").equals("fresh");
    int place = setting.number("process") * setting.number("threads") + thread;
    int counter = setting.text("keys").equals("one") ? 0 : place;
    String path = "/curator/lock/" + counter;
    var same = new InterProcessMutex(client, path);
    long hold = 1000L * setting.number("hold_us");
    long[] turns = {0};
    return lap -> {
      var mutex = fresh ? new InterProcessMutex(client, path + "-" + turns[0]++) : same;
      mutex.acquire();
      lap.stop();
      if (setting.add(counter, 1) != 1) throw new IllegalStateException("two holders");
      Driver.spin(hold);
      setting.add(counter, -1);
      mutex.release();
    };
  }
}
