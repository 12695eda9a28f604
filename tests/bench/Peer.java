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
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/**
 * The benchmark's transaction on Bitronix. It stays running so as to stay warm: each line of input is
 * "SECONDS CLIENTS DATABASES STATEMENTS WORKLOAD[:ACCOUNTS] PG-PORT MY-PORT", and is answered with a line of JSON.
 *
 * usage: Peer NAME ASYNCHRONOUS-2PC BATCHED-SYNCS
 */
public class Peer {
    static final String[] DATABASES = {"orders", "billing", "orders2", "billing2"};
    static final long WARM_UP_NS = 250_000_000;
    static BitronixTransactionManager tm;
    static int poolCount;
    static final AtomicLong unfinishedNs = new AtomicLong();

    record Cell(long durationNs, int clients, int statements, String workload, int accounts,
            List<PoolingDataSource> pools) {}

    static PoolingDataSource openPool(int database, String port, int size) {
        boolean pg = database % 2 == 0;
        PoolingDataSource pool = new PoolingDataSource();
        pool.setUniqueName(DATABASES[database] + poolCount++);
        pool.setClassName(pg ? "org.postgresql.xa.PGXADataSource" : "org.mariadb.jdbc.MariaDbDataSource");
        pool.setMaxPoolSize(size + 1);
        pool.setPreparedStatementCacheSize(8);
        pool.getDriverProperties().put("url", (pg ? "jdbc:postgresql" : "jdbc:mariadb") + "://127.0.0.1:" + port + "/"
                + DATABASES[database] + "?user=troth&password=" + System.getenv("BENCH_PASSWORD")
                + (pg ? "&sslmode=disable&options=-c%20lock_timeout=1s"
                      : "&useServerPrepStmts=true&allowPublicKeyRetrieval=true&sessionVariables=innodb_lock_wait_timeout=1"));
        pool.init();
        return pool;
    }

    static int account(Cell cell, int client, long done, int statement) {
        int span = 10000 / cell.clients;
        return 1 + switch (cell.workload) {
            case "hot" -> statement;
            case "spread" -> client * span + (int) ((done * cell.statements + statement) % span);
            default -> ThreadLocalRandom.current().nextInt(cell.accounts);
        };
    }

    /** Returns false after a lock timeout, which is the only way out of a deadlock across databases here. */
    static boolean transact(Cell cell, List<Connection> connections, int client, long done) throws Exception {
        if (cell.workload.equals("crossed"))
            Collections.shuffle(connections, ThreadLocalRandom.current());
        tm.begin();

        for (Connection connection : connections) {
            try (PreparedStatement update =
                    connection.prepareStatement("UPDATE accounts SET balance = balance + 1 WHERE id = ?")) {
                for (int i = 0; i < cell.statements; i++) {
                    update.setInt(1, account(cell, client, done, i));
                    if (cell.statements == 1)
                        update.executeUpdate();
                    else
                        update.addBatch();
                }
                if (cell.statements > 1)
                    update.executeBatch();
            } catch (SQLException e) {
                if (e.getErrorCode() != 1205 && !"55P03".equals(e.getSQLState()))
                    throw e;
                tm.rollback();
                return false;
            }
        }
        tm.commit();
        return true;
    }

    static void runClient(Cell cell, int client, CyclicBarrier ready, List<Long> latencies) {
        try {
            List<Connection> connections = new ArrayList<>();
            List<Long> own = new ArrayList<>();
            for (PoolingDataSource pool : cell.pools)
                connections.add(pool.getConnection());
            ready.await();
            long from = System.nanoTime() + WARM_UP_NS;
            long began = System.nanoTime();
            long ended = began;
            for (long done = 0; ended < from + cell.durationNs; done++) {
                boolean committed = transact(cell, connections, client, done);
                ended = System.nanoTime();
                if (committed && ended >= from)
                    own.add(ended - began);
                began = committed ? ended : began;
            }
            unfinishedNs.addAndGet(ended - began);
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

    static long percentileUs(List<Long> sorted, int percent) {
        return sorted.isEmpty() ? 0 : sorted.get(sorted.size() * percent / 100) / 1000;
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
        long busyNs = latencies.stream().mapToLong(Long::longValue).sum() + unfinishedNs.getAndSet(0);
        System.out.printf(Locale.ROOT,
                "{\"rate\": %.1f, \"p50_us\": %d, \"p99_us\": %d, \"cpu_us\": %.1f, \"resident_mb\": %.1f}%n",
                count * 1e9 * cell.clients / busyNs, percentileUs(latencies, 50), percentileUs(latencies, 99),
                cpu / 1000.0 / Math.max(count, 1), residentMb());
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
            String[] workload = (words[4] + ":10000").split(":");
            Cell cell = new Cell((long) (Double.parseDouble(words[0]) * 1e9), Integer.parseInt(words[1]),
                    Integer.parseInt(words[3]), workload[0], Integer.parseInt(workload[1]), new ArrayList<>());
            for (int i = 0; i < Integer.parseInt(words[2]); i++)
                cell.pools.add(openPool(i, words[5 + i % 2], cell.clients));
            measure(cell);
            cell.pools.forEach(PoolingDataSource::close);
        }
        Runtime.getRuntime().halt(0);
    }
}
