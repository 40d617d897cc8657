package holdfast.bench;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/** A fixed pool as large as the limit, on one shared HttpClient. */
final class HttpPool implements Driver {
  private final HttpClient client =
      HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
  private final Setting setting;

  HttpPool(Setting setting) {
    this.setting = setting;
  }

  @Override
  public Operation operation(int thread) {
    ExecutorService pool = Executors.newFixedThreadPool(setting.number("limit"));
    var request = HttpRequest.newBuilder(URI.create(setting.text("url"))).build();
    Callable<byte[]> get = () -> client.send(request, HttpResponse.BodyHandlers.ofByteArray()).body();
    var calls = Collections.nCopies(setting.number("items"), get);
    int size = setting.number("bytes");
    return lap -> {
      for (var body : pool.invokeAll(calls)) {
        if (body.get().length != size) throw new IllegalStateException("a body is wrong");
      }
    };
  }
}
