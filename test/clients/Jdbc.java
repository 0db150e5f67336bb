import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/** Uses the driver as DBeaver does, and prints what it sees. Arguments: the extension, a task, a file. */
public final class Jdbc {
    private static String extension;

    private Jdbc() {}

    public static void main(String[] arguments) throws Exception {
        extension = arguments[0];
        try (Connection connection = connect(); Statement statement = connection.createStatement()) {
            String text = Files.readString(Path.of(arguments[2]));
            if (arguments[1].equals("queries")) {
                for (String query : text.split("\n")) {
                    print(statement.executeQuery(query));
                }
            } else {
                for (String step : text.split(";\n")) {
                    statement.execute(step);
                }
                browse();
                cancel(connection);
                truncateWhilePaging(connection);
            }
        }
    }

    private static Connection connect() throws SQLException {
        Properties properties = new Properties();
        properties.setProperty("allow_unsigned_extensions", "true");
        properties.setProperty("jdbc_stream_results", "true");
        Connection connection = DriverManager.getConnection("jdbc:duckdb:workspace.duckdb", properties);
        try (Statement bootstrap = connection.createStatement()) {
            bootstrap.execute("LOAD '" + extension + "'");
        }
        return connection;
    }

    private static void print(ResultSet rows, String... columns) throws SQLException {
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                if (columns.length == 0 || Arrays.asList(columns).contains(rows.getMetaData().getColumnLabel(column))) {
                    cells.add(rows.getObject(column) == null ? "NULL" : rows.getObject(column).toString());
                }
            }
            System.out.println(String.join("\t", cells));
        }
    }

    /** The tree is read through a connection of its own. */
    private static void browse() throws SQLException {
        try (Connection second = connect(); Statement statement = second.createStatement()) {
            print(second.getMetaData().getTables("workspace", "main", "%", null), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
            print(second.getMetaData().getColumns("workspace", "main", "traces", "expert_ids"), "COLUMN_NAME", "TYPE_NAME");
            ResultSet row = statement.executeQuery("SELECT expert_ids FROM traces WHERE num_experts = 4 LIMIT 1");
            row.next();
            System.out.println("array of " + ((Object[]) row.getArray(1).getArray()).length);
            print(statement.executeQuery("SELECT 'map rows', count(*) FROM memory_hotness"));
        }
    }

    private static void cancel(Connection connection) throws SQLException {
        Statement statement = connection.createStatement();
        AtomicBoolean isCancelled = new AtomicBoolean();
        CompletableFuture.delayedExecutor(2, TimeUnit.SECONDS).execute(() -> {
            try {
                isCancelled.set(true);
                statement.cancel();
            } catch (SQLException error) {
                error.printStackTrace();
            }
        });
        try {
            print(statement.executeQuery("SELECT max(md5(dst_name || range)) FROM traces, range(100000000)"));
        } catch (SQLException error) {
            System.out.println(isCancelled.get() ? "cancelled" : error);
        }
    }

    private static void truncateWhilePaging(Connection connection) throws Exception {
        try (Statement statement = connection.createStatement()) {
            statement.setFetchSize(200);
            ResultSet rows = statement.executeQuery("FROM traces");
            for (int row = 0; row < 400; row++) {
                rows.next();
            }
            System.out.println("two pages end at entry " + rows.getLong("entry_id"));
            Files.write(Path.of("tensor_trace.bin"), new byte[0]);
            while (rows.next()) {
                continue;
            }
            System.out.println("the rows ended without an error");
        } catch (SQLException error) {
            System.out.println(error.getMessage().contains("truncated or rewritten") ? "truncated" : error);
        }
        print(connection.createStatement().executeQuery("SELECT 'rows now', count(*) FROM traces"));
    }
}
