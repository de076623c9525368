import java.io.*;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.file.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;

/** Records what Apache Avro writes. Given a file, it checks instead that the file has the orders from 0 on. */
public class Recorder {
    static GenericRecord record(Schema schema, Object... values) {
        var record = new GenericData.Record(schema);
        for (int field = 0; field < values.length; field++) record.put(field, values[field]);
        return record;
    }

    static Object state(Schema schema, String symbol) {
        return new GenericData.EnumSymbol(schema.getField("state").schema(), symbol);
    }

    static GenericRecord order(Schema schema, int n) {
        var line = record(schema.getField("lines").schema().getElementType(), n / 4.0, n % 2 == 0);
        var total = ByteBuffer.wrap(BigDecimal.valueOf(-100L * n - 25, 2).unscaledValue().toByteArray());
        return record(schema, (long) n, "kundé " + n, n % 2 == 0 ? null : "fragile", state(schema, n % 3 == 0 ? "Open" : "Paid"),
            1_700_000_000_000L + n, total, Collections.nCopies(n % 3, line), Map.of(new org.apache.avro.util.Utf8("n"), -n));
    }

    /** Writes a container with three records in each block, and the last record by itself. */
    static void write(String name, String codec, List<GenericRecord> records) throws IOException {
        var schema = records.get(0).getSchema();
        var datums = new GenericDatumWriter<GenericRecord>(schema);
        try (var file = new DataFileWriter<>(datums).setCodec(CodecFactory.fromString(codec))) {
            file.create(schema, new File(name + "-" + codec + ".avro"));
            for (int n = 0; n < records.size(); n++) {
                file.append(records.get(n));
                if (n % 3 == 2) file.sync();
            }
        }
        try (var out = new FileOutputStream(name + ".bin")) {
            datums.write(records.get(records.size() - 1), EncoderFactory.get().directBinaryEncoder(out, null));
        }
    }

    public static void main(String[] files) throws IOException {
        var schema = new Schema.Parser().parse(new File("order.avsc"));
        for (var file : files) {
            int n = 0;
            for (var read : new DataFileReader<GenericRecord>(new File(file), new GenericDatumReader<>(schema))) {
                if (!read.equals(order(schema, n++))) throw new IOException("record " + n + " is " + read);
            }
            System.out.println(file + " has " + n + " orders");
        }
        if (files.length > 0) return;

        var orders = new ArrayList<GenericRecord>();
        for (int n = 0; n < 8; n++) orders.add(order(schema, n));
        for (var codec : List.of("null", "deflate", "snappy", "zstandard", "bzip2")) write("order", codec, orders);
        var old = new Schema.Parser().parse(new File("old.avsc"));
        var olds = new ArrayList<GenericRecord>();
        for (int n = 0; n < 3; n++) olds.add(record(old, state(old, n == 1 ? "Lost" : "Paid"), "ann", List.of("x"), n, 5L, "1.50"));
        write("old", "null", olds);
    }
}
