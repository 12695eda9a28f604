import bitronix.tm.BitronixTransactionManager;
import bitronix.tm.TransactionManagerServices;
import bitronix.tm.resource.jdbc.PoolingDataSource;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CyclicBarrier;

/**
 * The benchmark's transaction on Bitronix. It stays running so as to stay warm: each line of input is
 * "SECONDS CLIENTS DATABASES STATEMENTS hot|spread PG-PORT MY-PORT", and is answered with a line of JSON.
 *
 * usage: Peer NAME ASYNCHRONOUS-2PC BATCHED-SYNCS
 */
public class Peer {
    static final String[] DATABASES = {"orders", "billing", "orders2", "billing2"};
    static final long WARM_UP_NS = 250_000_000;
    static BitronixTransactionManager tm;
    static int poolCount;

    record Cell(long durationNs, int clients, int statements, boolean hot, List<PoolingDataSource> pools) {}

    static PoolingDataSource openPool(int database, String port, int size) {
        boolean pg = database % 2 == 0;
        PoolingDataSource pool = new PoolingDataSource();
        pool.setUniqueName(DATABASES[database] + poolCount++);
        pool.setClassName(pg ? "org.postgresql.xa.PGXADataSource" : "org.mariadb.jdbc.MariaDbDataSource");
        pool.setMaxPoolSize(size + 1);
        pool.setPreparedStatementCacheSize(8);
        pool.getDriverProperties().put("url", (pg ? "jdbc:postgresql" : "jdbc:mariadb") + "://127.0.0.1:" + port + "/"
                + DATABASES[database] + "?user=troth&password=" + System.getenv("BENCH_PASSWORD")
                + (pg ? "&sslmode=disable" : "&useServerPrepStmts=true&allowPublicKeyRetrieval=true"));
        pool.init();
        return pool;
    }

    static void transact(Cell cell, List<Connection> connections, int client, long done) throws Exception {
        int span = 10000 / cell.clients;
        tm.begin();
        for (Connection connection : connections) {
            try (PreparedStatement update =
                    connection.prepareStatement("UPDATE accounts SET balance = balance + 1 WHERE id = ?")) {
                for (int i = 0; i < cell.statements; i++) {
                    update.setInt(1, 1 + (cell.hot ? i : client * span + (int) ((done * cell.statements + i) % span)));
                    if (cell.statements == 1)
                        update.executeUpdate();
                    else
                        update.addBatch();
                }
                if (cell.statements > 1)
                    update.executeBatch();
            }
        }
        tm.commit();
    }

    static void runClient(Cell cell, int client, CyclicBarrier ready, List<Long> latencies) {
        try {
            List<Connection> connections = new ArrayList<>();
            List<Long> own = new ArrayList<>();
            for (PoolingDataSource pool : cell.pools)
                connections.add(pool.getConnection());
            ready.await();
            long from = System.nanoTime() + WARM_UP_NS;
            for (long done = 0, began = System.nanoTime(), ended; began < from + cell.durationNs; began = ended) {
                transact(cell, connections, client, done++);
                ended = System.nanoTime();
                if (ended >= from)
                    own.add(ended - began);
            }
            ready.await();
            latencies.addAll(own);
            for (Connection connection : connections)
                connection.close();
        } catch (Exception e) {
            e.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    static long cpuNs() {
        return ((com.sun.management.OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean())
                .getProcessCpuTime();
    }

    static double residentMb() throws Exception {
        String line = Files.readAllLines(Path.of("/proc/self/status")).stream()
                .filter(each -> each.startsWith("VmRSS:")).findFirst().orElseThrow();
        return Long.parseLong(line.replaceAll("\\D", "")) / 1024.0;
    }

    static void measure(Cell cell) throws Exception {
        List<Long> latencies = Collections.synchronizedList(new ArrayList<>());
        CyclicBarrier ready = new CyclicBarrier(cell.clients + 1);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < cell.clients; i++) {
            int client = i;
            threads.add(new Thread(() -> runClient(cell, client, ready, latencies)));
            threads.get(i).start();
        }
        ready.await();
        Thread.sleep(WARM_UP_NS / 1_000_000);
        long cpuFrom = cpuNs();
        ready.await();
        long cpu = cpuNs() - cpuFrom;
        for (Thread thread : threads)
            thread.join();
        Collections.sort(latencies);
        int count = latencies.size();
        System.out.printf(Locale.ROOT,
                "{\"rate\": %.1f, \"p50_us\": %d, \"p99_us\": %d, \"cpu_us\": %.1f, \"resident_mb\": %.1f}%n",
                count * 1e9 * cell.clients / latencies.stream().mapToLong(Long::longValue).sum(),
                latencies.get(count / 2) / 1000, latencies.get(count * 99 / 100) / 1000,
                cpu / 1000.0 / count, residentMb());
    }

    public static void main(String[] args) throws Exception {
        String log = System.getenv("BENCH_DIRECTORY") + "/" + args[0];
        TransactionManagerServices.getConfiguration().setServerId(args[0])
                .setLogPart1Filename(log + ".1").setLogPart2Filename(log + ".2")
                .setAsynchronous2Pc(Boolean.parseBoolean(args[1])).setForceBatchingEnabled(Boolean.parseBoolean(args[2]))
                .setFilterLogStatus(true).setDisableJmx(true).setBackgroundRecoveryIntervalSeconds(3600);
        tm = TransactionManagerServices.getTransactionManager();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            Cell cell = new Cell((long) (Double.parseDouble(words[0]) * 1e9), Integer.parseInt(words[1]),
                    Integer.parseInt(words[3]), words[4].equals("hot"), new ArrayList<>());
            for (int i = 0; i < Integer.parseInt(words[2]); i++)
                cell.pools.add(openPool(i, words[5 + i % 2], cell.clients));
            measure(cell);
            cell.pools.forEach(PoolingDataSource::close);
        }
        Runtime.getRuntime().halt(0);
    }
}
