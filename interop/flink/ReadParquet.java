import java.io.File;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.FileSourceSplit;
import org.apache.flink.connector.file.src.util.Utils;
import org.apache.flink.core.fs.Path;
import org.apache.flink.formats.parquet.ParquetColumnarRowInputFormat;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.data.ArrayData;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.MapData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;

/**
 * Prints Parquet files as JSON Lines, as Flink's vectorised reader sees them.
 *
 * <p>Arguments: a row type in Flink SQL, then the files.
 */
public final class ReadParquet {
    private static final int BATCH_ROWS = 2048;

    public static void main(String[] arguments) throws Exception {
        var type = (RowType) LogicalTypeParser.parse(arguments[0], ReadParquet.class.getClassLoader());
        var hadoop = new org.apache.hadoop.conf.Configuration();
        var format =
                new ParquetColumnarRowInputFormat<FileSourceSplit>(
                        hadoop, type, InternalTypeInfo.of(type), BATCH_ROWS, true, true);
        try (var lines = new ObjectMapper().writer().withRootValueSeparator("\n").writeValues(System.out)) {
            for (String name : List.of(arguments).subList(1, arguments.length)) {
                var file = new File(name);
                var split = new FileSourceSplit(name, Path.fromLocalFile(file), 0, file.length(), 0, file.length());
                var rows = new ArrayList<Object>();
                Utils.forEachRemaining(format.createReader(new Configuration(), split), row -> rows.add(plain(row, type)));
                lines.writeAll(rows);
            }
        }
    }

    /** Times become microseconds, dates stay days, bytes become hex and maps lists of pairs. */
    private static Object plain(Object value, LogicalType type) {
        if (value == null) {
            return null;
        }
        List<LogicalType> children = type.getChildren();
        return switch (type.getTypeRoot()) {
            case VARCHAR -> value.toString();
            case VARBINARY -> HexFormat.of().formatHex((byte[]) value);
            case FLOAT -> ((Float) value).doubleValue();
            case DECIMAL -> ((DecimalData) value).toBigDecimal().toPlainString();
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> {
                var time = (TimestampData) value;
                yield time.getMillisecond() * 1000 + time.getNanoOfMillisecond() / 1000;
            }
            case ARRAY -> elements((ArrayData) value, children.get(0));
            case MAP -> {
                var keys = elements(((MapData) value).keyArray(), children.get(0));
                var values = elements(((MapData) value).valueArray(), children.get(1));
                var pairs = new ArrayList<Object>();
                for (int i = 0; i < keys.size(); i++) {
                    pairs.add(new Object[] {keys.get(i), values.get(i)});
                }
                yield pairs;
            }
            case ROW -> fields((RowData) value, (RowType) type);
            default -> value;
        };
    }

    private static List<Object> elements(ArrayData array, LogicalType type) {
        var getter = ArrayData.createElementGetter(type);
        var elements = new ArrayList<Object>();
        for (int i = 0; i < array.size(); i++) {
            elements.add(plain(getter.getElementOrNull(array, i), type));
        }
        return elements;
    }

    private static Map<String, Object> fields(RowData row, RowType type) {
        var fields = new LinkedHashMap<String, Object>();
        for (int i = 0; i < type.getFieldCount(); i++) {
            var field = type.getFields().get(i);
            Object value = RowData.createFieldGetter(field.getType(), i).getFieldOrNull(row);
            fields.put(field.getName(), plain(value, field.getType()));
        }
        return fields;
    }
}
